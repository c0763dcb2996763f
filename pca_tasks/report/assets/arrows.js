// The features as arrows: the biplot and the correlation circle.

const FEATURES = DATA.features;

const loadingsOn = (at) => FEATURES.correlations[at].map((r, feature) => r * FEATURES.spreads[feature]);

// The longest first.
function vectors(names, xs, ys, color) {
  return names
    .map((text, at) => ({ x: xs[at], y: ys[at], text, color, outward: true, backed: true }))
    .filter(({ x, y }) => x !== null && y !== null)
    .sort((a, b) => Math.hypot(b.x, b.y) - Math.hypot(a.x, a.y));
}

// Some of the longest from every direction, or one bundle of features would take all the arrows.
function arrowsAmong(items) {
  const most = FEATURES.mostArrows;
  if (items.length <= most) return items;
  const sector = ({ x, y }) => Math.floor((Math.atan2(y, x) / (2 * Math.PI)) * most + most) % most;
  const reach = Math.hypot(items[0].x, items[0].y) / 2;
  const longest = new Map();
  for (const item of items) if (!longest.has(sector(item)) && Math.hypot(item.x, item.y) >= reach) longest.set(sector(item), item);
  return [...new Set([...longest.values(), ...items.slice(0, 8)])].slice(0, most);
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

// Equal scales on both axes, so that angles are true. Plotly widens one of the ranges to suit.
function trueAngles(xRange, yRange) {
  return {
    xaxis: axis(componentTitle(chosen("x")), { range: xRange }),
    yaxis: axis(componentTitle(chosen("y")), { range: yRange, scaleanchor: "x" }),
  };
}

async function biplot(element) {
  const [x, y, color] = [chosen("x"), chosen("y"), colorOf("contrast")];
  const groups = colorGroups(everyRow().filter((at) => !isExtreme(at)));
  const rows = visibleRows(groups);
  const [xs, ys] = [x, y].map((at) => scoresOn(at).map((score) => score / DATA.spreads[at]));
  const arrows = arrowsAmong(vectors(FEATURES.names, loadingsOn(x), loadingsOn(y), color));
  const stretch = 2.4 / Math.hypot(arrows[0].x, arrows[0].y);
  const tips = arrows.map((arrow) => ({ ...arrow, x: arrow.x * stretch, y: arrow.y * stretch }));
  const layout = trueAngles(
    span([0, ...pick(xs, rows), ...tips.map((tip) => 1.25 * tip.x)]),
    span([0, ...pick(ys, rows), ...tips.map((tip) => tip.y)]),
  );
  const others = [arrowTrace(tips, color), markTrace(tips, { opacity: 0 }, (tip) => inFull(tip.text))];
  await drawPoints(element, groups, { x: xs, y: ys }, layout, { others, faint: true });
  return addLabels(element, tips, FEATURES.names);
}

async function circle(element) {
  const [x, y] = [chosen("x"), chosen("y")];
  const of = (source, color) => (source ? vectors(source.names, source.correlations[x], source.correlations[y], color) : []);
  const [active, passive] = [of(FEATURES, colorOf("contrast")), of(DATA.supplementary, colorOf("accent"))];
  const [arrows, dotted] = [arrowsAmong(active), arrowsAmong(passive)];
  const all = [...active, ...passive];
  const describe = (tip) =>
    `<b>${inFull(tip.text)}</b><br>${DATA.components[x]} ${hundredths(tip.x)}, ${DATA.components[y]} ${hundredths(tip.y)}`;
  const traces = [
    markTrace(all, { color: colorOf("muted"), size: 4, opacity: all.length > arrows.length + dotted.length ? 0.35 : 0 }, describe),
    arrowTrace(arrows, colorOf("contrast")),
    arrowTrace(dotted, colorOf("accent"), "dot"),
  ];
  await draw(element, traces, {
    ...trueAngles([-1.35, 1.35], [-1.1, 1.1]),
    shapes: [{ type: "circle", x0: -1, y0: -1, x1: 1, y1: 1, line: { color: colorOf("faint"), width: 1 }, layer: "below" }],
  });
  return addLabels(element, [...arrows, ...dotted], all.map((tip) => tip.text));
}
