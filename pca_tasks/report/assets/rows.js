// The plots whose points are rows.

const CHI_SQUARE_95 = 5.9915; // with two degrees of freedom
const LABEL_ALL_UP_TO = 60;
const BY_ROW = -1; // in place of a second component
const CAMERA = { eye: { x: 1.17, y: -2.05, z: 0.8 }, center: { x: 0, y: 0, z: -0.15 } };

const chosen = (name) => Number(CONTROLS[name].value);
const scoresOn = (at) => (at === BY_ROW ? everyRow().map(rowNumber) : POINTS[DATA.components[at]]);
const shownRows = () => everyRow().filter((at) => !isExtreme(at) || CONTROLS.extremes.checked);
const chosenCategory = () => CONTROLS.category && DATA.categories[chosen("category")];

function scoreTitle(at) {
  if (at === BY_ROW) return POINTS.row ? "Row" : "Sampled row";
  const share = chosenCategory()?.etaSquared[at];
  return share == null ? componentTitle(at) : `${componentTitle(at)}, η² ${hundredths(share)}`;
}

// Few rows are all named. Of many, only the farthest out are.
function rowLabels(rows, xs, ys, remoteness) {
  if (!CONTROLS.labels.checked || !POINTS.row) return [];
  const color = colorOf("ink");
  return [...rows]
    .sort((a, b) => remoteness(b) - remoteness(a))
    .slice(0, POINTS.label && rows.length <= LABEL_ALL_UP_TO ? rows.length : 6)
    .map((at) => ({ x: xs[at], y: ys[at], text: rowName(at), color }));
}

function ellipse([meanX, meanY], [sdX, sdY], correlation, line, more = {}) {
  const angles = range(73).map((at) => (at * Math.PI) / 36);
  const [radius, lag] = [Math.sqrt(CHI_SQUARE_95), Math.acos(Math.max(-1, Math.min(1, correlation)))];
  return {
    mode: "lines",
    x: angles.map((angle) => meanX + radius * sdX * Math.cos(angle)),
    y: angles.map((angle) => meanY + radius * sdY * Math.cos(angle - lag)),
    line,
    hoverinfo: "skip",
    showlegend: false,
    ...more,
  };
}

function groupEllipse({ key, rows, color, isRest }, xs, ys) {
  // The extreme rows are not part of the random sample or the fit, and would inflate it.
  const sampled = rows.filter((at) => !isExtreme(at));
  if (isRest || hiddenColors.has(key) || sampled.length < 4) return [];
  const sum = (term) => sampled.reduce((total, at) => total + term(at), 0);
  const means = [xs, ys].map((values) => sum((at) => values[at]) / sampled.length);
  const [dx, dy] = [(at) => xs[at] - means[0], (at) => ys[at] - means[1]];
  const covariance = (a, b) => sum((at) => a(at) * b(at)) / (sampled.length - 1);
  const spreads = [Math.sqrt(covariance(dx, dx)), Math.sqrt(covariance(dy, dy))];
  const correlation = covariance(dx, dy) / (spreads[0] * spreads[1]) || 0;
  return ellipse(means, spreads, correlation, { color, width: 1 }, { fill: "toself", fillcolor: `${color}0d` });
}

// The levels of the chosen column, as labels. Against the row, they line up before the first.
function centroids(x, y) {
  const along = (level, at) => (at === BY_ROW ? 0 : level.at[at]);
  return (chosenCategory()?.levels ?? []).map((level) =>
    ({ x: along(level, x), y: along(level, y), text: `${level.name} (${whole(level.count)})`, color: colorOf("contrast"), backed: true }));
}

async function scores(element, x = chosen("x"), y = chosen("y")) {
  const [xs, ys, groups] = [scoresOn(x), scoresOn(y), colorGroups(shownRows())];
  const rows = visibleRows(groups);
  const levels = centroids(x, y);
  const square = { symbol: "square", size: 10, color: colorOf("contrast"), line: { color: colorOf("paper"), width: 1.5 } };
  const others = [markTrace(levels, square, (level) => inFull(level.text))];
  if (x !== BY_ROW && y !== BY_ROW && CONTROLS.ellipses.checked) {
    others.push(...groups.flatMap((group) => groupEllipse(group, xs, ys)));
    const dashed = { color: colorOf("ink"), width: 1.5, dash: "dash" };
    if (DATA.kind === "score") others.push(ellipse([0, 0], pick(DATA.spreads, [x, y]), Number(x === y), dashed));
  }
  const layout = {
    xaxis: axis(scoreTitle(x), { range: span([...pick(xs, rows), ...others.flatMap((trace) => trace.x)]) }),
    yaxis: axis(scoreTitle(y), { range: span([...pick(ys, rows), ...others.flatMap((trace) => trace.y)]) }),
    showlegend: true,
  };
  await drawPoints(element, groups, { x: xs, y: ys }, layout, { others });
  const standard = (values, of, at) => (of === BY_ROW ? 0 : values[at] / DATA.spreads[of]);
  const labels = rowLabels(rows, xs, ys, (at) => Math.hypot(standard(xs, x, at), standard(ys, y, at)));
  return addLabels(element, [...levels, ...labels]);
}

function scores3d(element) {
  const [x, y, z] = ["x", "y", "z"].map(chosen);
  if (isPrinting() || ROOT.classList.contains("no-webgl")) return scores(element, x, z); // it prints blank
  const wall = (at) =>
    ({ title: { text: DATA.components[at] }, gridcolor: colorOf("rule"), zerolinecolor: colorOf("faint"), showspikes: false, nticks: 6 });
  const camera = element.layout?.scene?.camera ?? structuredClone(CAMERA);
  // In a scene, z points up.
  return drawPoints(element, colorGroups(shownRows()), { x: scoresOn(x), y: scoresOn(z), z: scoresOn(y) }, {
    scene: { xaxis: wall(x), yaxis: wall(z), zaxis: wall(y), aspectmode: "cube", camera, dragmode: "turntable" },
    margin: { l: 0, r: 0, t: 0, b: 0 },
  });
}

// T² against SPE, or against the row where the components leave no SPE.
async function distances(element) {
  const [groups, { t2, spe }, limits] = [colorGroups(everyRow()), POINTS, DATA.limits];
  const rows = visibleRows(groups);
  const t2Axis = distanceAxis("Hotelling's T²", pick(t2, rows), limits.t2, element.clientWidth < 600 ? 4 : 7);
  const [x, y, layout] = limits.spe === null
    ? [scoresOn(BY_ROW), t2, {
      xaxis: axis(scoreTitle(BY_ROW), { range: span(scoresOn(BY_ROW), 0.04) }),
      yaxis: t2Axis,
      shapes: [limitLine("y", limits.t2)],
    }]
    : [t2, spe, {
      xaxis: t2Axis,
      yaxis: distanceAxis("SPE", pick(spe, rows), limits.spe),
      shapes: [limitLine("x", limits.t2), limitLine("y", limits.spe)],
    }];
  await drawPoints(element, groups, { x, y }, { ...layout, showlegend: true });
  const excess = (at) => Math.max(t2[at] / limits.t2, limits.spe ? spe[at] / limits.spe : 0);
  return addLabels(element, rowLabels(rows, x, y, excess).slice(0, 10));
}
