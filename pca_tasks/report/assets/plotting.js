// What every plot shares. The page joins these scripts into one module.

const DATA = JSON.parse(document.getElementById("data").textContent);
const CONTROLS = document.getElementById("controls")?.elements;
const ROOT = document.documentElement;
const FONT = getComputedStyle(document.body).fontFamily;
const IS_TOUCH = matchMedia("(any-pointer: coarse)").matches;
const MARGIN = { l: 52, r: 12, t: 28, b: 46 }; // the buttons have the top one to themselves
const CLEAR = "rgba(0, 0, 0, 0)";

// The style sheet holds the colours, for light and dark screens.
const colorOf = (name) => getComputedStyle(ROOT).getPropertyValue(`--${name}`).trim();
const isPrinting = () => ROOT.classList.contains("printing");

const range = (count) => Array.from({ length: count }, (_, at) => at);
const pick = (values, positions) => positions.map((at) => values[at]);
const whole = (count) => count.toLocaleString("en");
const hundredths = (value) => value.toFixed(2).replace(/^-(?=0\.00)/, "");

// Never rounds a little to none, or nearly all to all.
function percent(share) {
  if (share > 0 && share < 0.0005) return "&lt;0.1%";
  return share >= 0.9995 && share < 1 - 1e-12 ? "&gt;99.9%" : `${(100 * share).toFixed(1)}%`;
}

function rounded(value, digits = 4) {
  if (value === null) return "none";
  const isPlain = value === 0 || (Math.abs(value) >= 1e-4 && Math.abs(value) < 1e9);
  const notation = isPlain ? "standard" : "scientific";
  return (value + 0).toLocaleString("en", { maximumSignificantDigits: digits, notation }).replace("E", "e");
}

function axis(title, more = {}) {
  return {
    title: { text: title, standoff: 8 },
    gridcolor: colorOf("grid"),
    zerolinecolor: colorOf("rule"),
    exponentformat: "power",
    minexponent: 5,
    separatethousands: true,
    automargin: true,
    ...more,
  };
}

const componentTitle = (at) => `${DATA.components[at]} (${percent(DATA.shares[at])})`;

// The span of some values, with room at both ends.
function span(values, room = 0.08) {
  const known = values.filter(Number.isFinite);
  if (!known.length) return [-1, 1];
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const pad = (high - low) * room || Math.abs(high) || 1;
  return [low - pad, high + pad];
}

// For T² or SPE. It is logarithmic where a few far rows would press the others into a corner.
function distanceAxis(name, values, limit, mostTicks = 7) {
  const title = `${name} (limit ${rounded(limit)})`;
  const highest = Math.max(limit, ...values);
  if (highest <= 20 * limit || values.includes(0)) return axis(title, { range: span([0, highest], 0.04) });
  const [low, high] = span([limit, ...values].map(Math.log10), 0.04);
  // Plotly's own ticks label 80 as 8.
  const stride = Math.ceil((high - low) / mostTicks);
  const tickvals = range(Math.ceil(high) - Math.floor(low))
    .map((at) => Math.floor(low) + at)
    .filter((power) => power % stride === 0)
    .flatMap((power) => (2 * (high - low) <= mostTicks ? [1, 3] : [1]).map((lead) => lead * 10 ** power));
  return axis(title, { type: "log", range: [low, high], tickvals, ticktext: tickvals.map((value) => rounded(value)) });
}

function limitLine(direction, limit) {
  const other = direction === "x" ? "y" : "x";
  return {
    type: "line",
    [`${direction}0`]: limit,
    [`${direction}1`]: limit,
    [`${other}ref`]: "paper",
    [`${other}0`]: 0,
    [`${other}1`]: 1,
    line: { color: colorOf("contrast"), width: 1, dash: "dash" },
  };
}

function markTrace(items, marker, describe) {
  const [x, y] = [items.map((item) => item.x), items.map((item) => item.y)];
  return { mode: "markers", x, y, marker, hoverinfo: "text", hovertext: items.map(describe), showlegend: false };
}

// Always a new plot: one that is updated keeps its first ranges, and a double click returns to them.
function draw(element, traces, layout) {
  const shared = {
    width: element.clientWidth,
    height: element.clientHeight,
    margin: MARGIN,
    paper_bgcolor: colorOf("paper"),
    plot_bgcolor: CLEAR,
    font: { family: FONT, size: 12, color: colorOf("muted") },
    dragmode: IS_TOUCH ? false : "zoom", // a swipe scrolls the page, until a button is chosen
    hovermode: "closest",
    hoverlabel: { bgcolor: colorOf("paper"), bordercolor: colorOf("faint"), font: { color: colorOf("ink") }, align: "left" },
    modebar: { bgcolor: CLEAR, color: colorOf("faint"), activecolor: colorOf("ink") },
    legend: { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom", itemsizing: "constant", font: { size: 11 }, maxheight: 0.5 },
    showlegend: false,
  };
  const reset = { name: "reset", title: "Reset axes", icon: Plotly.Icons.home, click: () => show(Plotly.purge(element)) };
  return Plotly.newPlot(element, traces, { ...shared, ...layout }, {
    displayModeBar: !element.classList.contains("strip") && "hover",
    displaylogo: false,
    scrollZoom: false,
    doubleClick: "reset",
    typesetMath: false,
    // Listed, because the default buttons include one that uploads the chart.
    modeBarButtons: [layout.scene ? [reset, "toImage"] : ["zoom2d", "pan2d", reset, "toImage"]],
    toImageButtonOptions: { filename: element.id, scale: 2 },
  });
}
