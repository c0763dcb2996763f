// What every plot shares. The page joins these scripts into one module.

const DATA = JSON.parse(document.getElementById("data").textContent);
const CONTROLS = document.getElementById("controls")?.elements;

const INK = "#1d2733";
const MUTED = "#5d6b7a";
const GRID = "#edf0f4";
const GREY = "#b4bec9";
const BLUE = "#2563a8";
const RUST = "#c2501b";
const MARGIN = { l: 56, r: 16, t: 28, b: 46 };

const range = (count) => Array.from({ length: count }, (_, at) => at);
const pick = (values, positions) => positions.map((at) => values[at]);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const rounded = (value) => (value === null ? "none" : String(Number(value.toPrecision(4))));

// Plotly reads tags, entities and %{fields} in any text, so all of the user's passes through here.
function literal(text, most = 80) {
  const letters = [...text.replace(/\s+/g, " ")];
  // Long names often differ only at their ends, so the middle gives way.
  if (letters.length > most) letters.splice(most >> 1, letters.length - most + 1, "…");
  return letters.join("").replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

function axis(title, more = {}) {
  return {
    title: { text: title, standoff: 8 },
    gridcolor: GRID,
    zerolinecolor: "#cfd6de",
    automargin: true,
    ...more,
  };
}

const componentTitle = (at) => `${DATA.components[at]} (${percent(DATA.shares[at])})`;

// The span of some values, with room at both ends.
function span(values, room = 0.08) {
  const known = values.filter(Number.isFinite);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const pad = (high - low) * room || Math.abs(high) || 1;
  return [low - pad, high + pad];
}

function draw(element, traces, layout) {
  const shared = {
    margin: MARGIN,
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: MUTED },
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", bordercolor: GREY, font: { color: INK }, align: "left" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemsizing: "constant" },
    showlegend: false,
  };
  return Plotly.react(element, traces, { ...shared, ...layout }, {
    responsive: true,
    displaylogo: false,
    scrollZoom: false,
    typesetMath: false,
    // Listed, because the default buttons include one that uploads the chart.
    modeBarButtons: [layout.scene ? ["resetCameraLastSave3d", "toImage"] : ["zoom2d", "pan2d", "resetScale2d", "toImage"]],
    toImageButtonOptions: { filename: element.id, scale: 2 },
  });
}

