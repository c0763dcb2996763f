// The plots of the features: arrows and heatmaps.

const FEATURES = DATA.features;
const MOST_ARROWS = 15;
const DIVERGING = [[0, "#b5451a"], [0.25, "#eeb08c"], [0.5, "#fafafa"], [0.75, "#93bbe0"], [1, "#1b5596"]];

const loadingsOn = (at) => FEATURES.correlations[at].map((r, feature) => r * FEATURES.spreads[feature]);

// The longest first.
function vectors(names, xs, ys, color) {
  return names
    .map((text, at) => ({ x: xs[at], y: ys[at], text, color, outward: true }))
    .filter(({ x, y }) => x !== null && y !== null)
    .sort((a, b) => Math.hypot(b.x, b.y) - Math.hypot(a.x, a.y));
}

// Some of the longest from every direction, or one bundle of features would take all the arrows.
function arrowsAmong(items) {
  if (items.length <= MOST_ARROWS) return items;
  const sector = ({ x, y }) => Math.floor((Math.atan2(y, x) / (2 * Math.PI)) * MOST_ARROWS + MOST_ARROWS) % MOST_ARROWS;
  const reach = Math.hypot(items[0].x, items[0].y) / 2;
  const longest = new Map();
  for (const item of items) if (!longest.has(sector(item)) && Math.hypot(item.x, item.y) >= reach) longest.set(sector(item), item);
  return [...new Set([...longest.values(), ...items.slice(0, 8)])].slice(0, MOST_ARROWS);
}

function arrowTrace(items, color, dash) {
  return {
    mode: "lines+markers",
    x: items.flatMap(({ x }) => [0, x, null]),
    y: items.flatMap(({ y }) => [0, y, null]),
    line: { color, width: 1.3, dash },
    marker: { color, symbol: "arrow", angleref: "previous", size: items.flatMap(() => [0, 9, 0]), opacity: 1, line: { width: 0 } },
    hoverinfo: "skip",
    showlegend: false,
  };
}

function tipTrace(items, marker, describe) {
  const [x, y] = [items.map((item) => item.x), items.map((item) => item.y)];
  return { mode: "markers", x, y, marker, hoverinfo: "text", hovertext: items.map(describe), showlegend: false };
}

// Equal scales on both axes, so that angles are true.
function trueAngles(element, xRange, yRange) {
  const sizes = [element.clientWidth - MARGIN.l - MARGIN.r, element.clientHeight - MARGIN.t - MARGIN.b];
  const unit = Math.max(...[xRange, yRange].map(([low, high], at) => (high - low) / sizes[at]));
  const [across, up] = [xRange, yRange].map(([low, high], at) =>
    [-1, 1].map((side) => (low + high + side * unit * sizes[at]) / 2));
  return {
    xaxis: axis(componentTitle(chosen("x")), { range: across }),
    yaxis: axis(componentTitle(chosen("y")), { range: up, scaleanchor: "x" }),
  };
}

function biplot(element) {
  const [x, y] = [chosen("x"), chosen("y")];
  const rows = everyRow().filter((at) => !POINTS.extreme[at]);
  const [xs, ys] = [x, y].map((at) => scoresOn(at).map((score) => score / DATA.spreads[at]));
  const arrows = arrowsAmong(vectors(FEATURES.names, loadingsOn(x), loadingsOn(y), RUST));
  const stretch = 2.4 / Math.hypot(arrows[0].x, arrows[0].y);
  const tips = arrows.map((arrow) => ({ ...arrow, x: arrow.x * stretch, y: arrow.y * stretch }));
  const layout = trueAngles(
    element,
    span([...pick(xs, rows), ...tips.map((tip) => 1.25 * tip.x)]),
    span([...pick(ys, rows), ...tips.map((tip) => tip.y)]),
  );
  const traces = [
    ...pointTraces(colorGroups(rows), { x: xs, y: ys }, true),
    arrowTrace(tips, RUST),
    tipTrace(tips, { opacity: 0 }, (tip) => literal(tip.text)),
  ];
  return draw(element, traces, { ...layout, annotations: placeLabels(element, tips, layout.xaxis.range, layout.yaxis.range) });
}

function circle(element) {
  const [x, y] = [chosen("x"), chosen("y")];
  const of = (source, color) => (source ? vectors(source.names, source.correlations[x], source.correlations[y], color) : []);
  const [active, passive] = [of(FEATURES, RUST), of(DATA.supplementary, BLUE)];
  const [arrows, dotted] = [arrowsAmong(active), passive.slice(0, MOST_ARROWS)];
  const describe = (tip) =>
    `<b>${literal(tip.text)}</b><br>${DATA.components[x]} ${tip.x.toFixed(2)}, ${DATA.components[y]} ${tip.y.toFixed(2)}`;
  const traces = [
    tipTrace([...active, ...passive], { color: MUTED, size: 4, opacity: active.length > arrows.length ? 0.35 : 0 }, describe),
    arrowTrace(arrows, RUST),
    arrowTrace(dotted, BLUE, "dot"),
  ];
  const layout = trueAngles(element, [-1.35, 1.35], [-1.1, 1.1]);
  return draw(element, traces, {
    ...layout,
    shapes: [{ type: "circle", x0: -1, y0: -1, x1: 1, y1: 1, line: { color: GREY, width: 1 }, layer: "below" }],
    annotations: placeLabels(element, [...arrows, ...dotted], layout.xaxis.range, layout.yaxis.range),
  });
}

// Positions on both axes, not categories: names may look like numbers, or be equal once shortened.
function heatmap(element, rowNames, columnNames, z, reach, foot = 30) {
  const rowHeight = Math.max(17, Math.min(40, 300 / rowNames.length));
  element.style.height = `${rowNames.length * rowHeight + MARGIN.t + foot}px`;
  const ticks = (names) => ({
    tickvals: range(names.length),
    ticktext: names.map((name) => literal(name, LABEL_LETTERS)),
    tickfont: { size: 11 },
    ticks: "",
    showgrid: false,
    zeroline: false,
    automargin: true,
  });
  const trace = {
    type: "heatmap",
    z,
    zmin: -reach,
    zmax: reach,
    colorscale: DIVERGING,
    colorbar: { thickness: 10, outlinewidth: 0, lenmode: "pixels", len: Math.min(180, rowNames.length * rowHeight + 20), y: 1, yanchor: "top", ypad: 0 },
    xgap: 1,
    ygap: 1,
    texttemplate: columnNames.length > 10 ? "" : reach > 0.1 && reach < 100 ? "%{z:.2f}" : "%{z:.3~g}",
    textfont: { size: 11 },
    hoverinfo: "text",
    hovertext: z.map((row, i) => row.map((value, j) => `${literal(rowNames[i])}<br>${literal(columnNames[j])}<br><b>${rounded(value)}</b>`)),
  };
  return draw(element, [trace], {
    xaxis: { ...ticks(columnNames), tickangle: foot > 30 ? (columnNames.length > 15 ? -90 : -40) : 0 },
    yaxis: { ...ticks(rowNames), autorange: "reversed" },
    margin: { ...MARGIN, b: foot },
  });
}

const namedFeatures = () => pick(FEATURES.names, FEATURES.named);

function loadings(element) {
  const columns = DATA.components.map((_, at) => loadingsOn(at));
  const z = FEATURES.named.map((feature) => columns.map((column) => column[feature]));
  return heatmap(element, namedFeatures(), DATA.components, z, Math.max(...z.flat().map(Math.abs)));
}

function correlation(element) {
  const names = namedFeatures();
  const longest = Math.min(LABEL_LETTERS, Math.max(...names.map((name) => name.length)));
  return heatmap(element, names, names, DATA.correlation, 1, 32 + 5 * longest);
}

function supplementary(element) {
  const { names, correlations } = DATA.supplementary;
  const z = names.map((_, at) => correlations.map((column) => column[at]));
  return heatmap(element, names, DATA.components, z, 1);
}

