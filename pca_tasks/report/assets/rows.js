// The plots whose points are rows.

const POINTS = DATA.points;
const PALETTE = [BLUE, "#e08a1e", "#2a9d6f", "#c8443c", "#8560b5", "#2aa7c4", "#d667a8", "#8a6240", "#97a022", "#3d4a5c"];
const CHI_SQUARE_95 = 5.9915; // with two degrees of freedom
const LABEL_ALL_UP_TO = 60;
const BY_ROW = -1; // in place of a second component

const everyRow = () => range(POINTS.t2.length);
const rowNumber = (at) => POINTS.row?.[at] ?? at + 1;
const rowName = (at) => POINTS.label?.[at] ?? (POINTS.row ? `row ${POINTS.row[at]}` : "a sampled row");
const chosen = (name) => Number(CONTROLS[name].value);
const scoresOn = (at) => (at === BY_ROW ? everyRow().map(rowNumber) : POINTS[DATA.components[at]]);
const shownRows = () => everyRow().filter((at) => !POINTS.extreme[at] || CONTROLS.extremes.checked);

// The rows by colour: a scale for many numbers, else the commonest values and a group for the rest.
function colorGroups(rows) {
  if (!POINTS.color) return [{ rows, color: BLUE }];
  const counts = new Map();
  for (const value of POINTS.color) if (value !== null) counts.set(value, (counts.get(value) ?? 0) + 1);
  const values = [...counts.keys()];
  const isNumber = (value) => value !== null && value.trim() !== "" && Number.isFinite(Number(value));
  const rest = (isPlaced, name) => ({ name, rows: rows.filter((at) => !isPlaced(POINTS.color[at])), color: GREY, isRest: true });

  if (values.length > PALETTE.length && values.every((value) => isNumber(value) || /^(nan|-?inf)$/.test(value))) {
    return [rest(isNumber), { rows: rows.filter((at) => isNumber(POINTS.color[at])), color: MUTED, isScale: true }];
  }
  const named = values
    .sort((a, b) => counts.get(b) - counts.get(a))
    .slice(0, PALETTE.length)
    .sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const groups = named.map((value, at) => ({
    name: literal(value, 24) || "(empty)",
    rows: rows.filter((row) => POINTS.color[row] === value),
    color: PALETTE[at],
  }));
  const others = values.length - named.length;
  return [rest((value) => named.includes(value), others ? `${others} more` : "no value"), ...groups];
}

function describeRow(at) {
  const lines = [`<b>${literal(rowName(at))}</b>`];
  if (POINTS.label?.[at] != null) lines.push(`row ${rowNumber(at)}`);
  if (POINTS.color?.[at] != null) lines.push(`${literal(DATA.colorTitle)}: ${literal(POINTS.color[at])}`);
  return [...lines, `T² ${rounded(POINTS.t2[at])}, SPE ${rounded(POINTS.spe[at])}`].join("<br>");
}

// `columns` maps x, y and perhaps z to a value for every point.
function pointTraces(groups, columns, faint = false) {
  const count = POINTS.t2.length;
  const size = (count > 500 ? 5 : count > LABEL_ALL_UP_TO ? 7 : 8) * (columns.z ? 0.55 : 1);
  return groups.filter((group) => group.rows.length).map(({ name, rows, color, isScale, isRest }) => ({
    type: columns.z ? "scatter3d" : "scatter",
    mode: "markers",
    name,
    legendgroup: name,
    legendrank: isRest ? 2000 : 1000,
    showlegend: name !== undefined,
    ...Object.fromEntries(Object.entries(columns).map(([key, values]) => [key, pick(values, rows)])),
    hoverinfo: "text",
    hovertext: rows.map(describeRow),
    marker: {
      size,
      color,
      opacity: (count > 500 ? 0.6 : 0.85) * (faint ? (count > 500 ? 0.35 : 0.6) : 1),
      symbol: rows.map((at) => (POINTS.extreme[at] ? "diamond-open" : "circle")),
      ...(isScale && {
        color: rows.map((at) => Number(POINTS.color[at])),
        colorscale: "Viridis",
        showscale: !columns.z,
        colorbar: { title: { text: literal(DATA.colorTitle, 30), side: "right" }, thickness: 10, outlinewidth: 0 },
      }),
    },
  }));
}

// Few rows are all named. Of many, only the farthest out are.
function rowLabels(rows, xs, ys, remoteness) {
  if (!CONTROLS.labels.checked || !POINTS.row) return [];
  const ordered = [...rows].sort((a, b) => remoteness(b) - remoteness(a));
  return ordered
    .slice(0, POINTS.label && rows.length <= LABEL_ALL_UP_TO ? rows.length : 6)
    .map((at) => ({ x: xs[at], y: ys[at], text: rowName(at), color: INK }));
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

function groupEllipse({ name, rows, color, isRest }, xs, ys) {
  // The extreme rows are not part of the random sample, and would inflate it.
  const sampled = rows.filter((at) => !POINTS.extreme[at]);
  if (isRest || sampled.length < 4) return [];
  const sum = (term) => sampled.reduce((total, at) => total + term(at), 0);
  const means = [xs, ys].map((values) => sum((at) => values[at]) / sampled.length);
  const [dx, dy] = [(at) => xs[at] - means[0], (at) => ys[at] - means[1]];
  const covariance = (a, b) => sum((at) => a(at) * b(at)) / (sampled.length - 1);
  const spreads = [Math.sqrt(covariance(dx, dx)), Math.sqrt(covariance(dy, dy))];
  const correlation = covariance(dx, dy) / (spreads[0] * spreads[1]) || 0;
  const fill = { legendgroup: name, fill: "toself", fillcolor: `${color}0d` };
  return ellipse(means, spreads, correlation, { color, width: 1 }, fill);
}

function scores(element) {
  const [x, y, rows] = [chosen("x"), chosen("y"), shownRows()];
  const [xs, ys, groups] = [scoresOn(x), scoresOn(y), colorGroups(rows)];
  const isPlane = x !== BY_ROW && y !== BY_ROW;
  const outlines = [];
  if (isPlane && CONTROLS.ellipses.checked) {
    outlines.push(...groups.flatMap((group) => groupEllipse(group, xs, ys)));
    const dashed = { color: INK, width: 1.5, dash: "dash" };
    if (DATA.kind === "score") outlines.push(ellipse([0, 0], pick(DATA.spreads, [x, y]), Number(x === y), dashed));
  }
  const xRange = span([...pick(xs, rows), ...outlines.flatMap((outline) => outline.x)]);
  const yRange = span([...pick(ys, rows), ...outlines.flatMap((outline) => outline.y)]);
  const standard = (values, of, at) => (of === BY_ROW ? 0 : values[at] / DATA.spreads[of]);
  const labels = rowLabels(rows, xs, ys, (at) => Math.hypot(standard(xs, x, at), standard(ys, y, at)));
  const title = (at) => (at !== BY_ROW ? componentTitle(at) : POINTS.row ? "Row" : "Sampled row");
  return draw(element, [...pointTraces(groups, { x: xs, y: ys }), ...outlines], {
    xaxis: axis(title(x), { range: xRange }),
    yaxis: axis(title(y), { range: yRange }),
    annotations: placeLabels(element, labels, xRange, yRange),
    showlegend: true,
  });
}

function scores3d(element) {
  const [x, y, z] = ["x", "y", "z"].map(chosen);
  const wall = (at) => ({ title: { text: DATA.components[at] }, gridcolor: "#dde3ea", zerolinecolor: GREY, showspikes: false, nticks: 6 });
  // In a scene, z points up.
  const traces = pointTraces(colorGroups(shownRows()), { x: scoresOn(x), y: scoresOn(z), z: scoresOn(y) });
  const camera = { eye: { x: 1.0, y: -1.75, z: 0.7 }, center: { x: 0, y: 0, z: -0.15 } };
  return draw(element, traces, {
    scene: { xaxis: wall(x), yaxis: wall(z), zaxis: wall(y), aspectmode: "cube", camera },
    margin: { l: 0, r: 0, t: 0, b: 0 },
    uirevision: "keep the view",
  });
}

function distances(element) {
  const [rows, { t2, spe }, limits] = [everyRow(), POINTS, DATA.limits];
  const [across, up] = [distanceScale(t2, limits.t2), distanceScale(spe, limits.spe)];
  const excess = (at) => Math.max(t2[at] / limits.t2, limits.spe ? spe[at] / limits.spe : 0);
  const labels = rowLabels(rows, t2.map(across.place), spe.map(up.place), excess).slice(0, 10);
  const line = { color: RUST, width: 1, dash: "dash" };
  return draw(element, pointTraces(colorGroups(rows), { x: t2, y: spe }), {
    xaxis: axis(`Hotelling's T² (limit ${rounded(limits.t2)})`, across.axis),
    yaxis: axis(`SPE (limit ${rounded(limits.spe)})`, up.axis),
    shapes: [
      { type: "line", x0: limits.t2, x1: limits.t2, yref: "paper", y0: 0, y1: 1, line },
      { type: "line", y0: limits.spe, y1: limits.spe, xref: "paper", x0: 0, x1: 1, line },
    ],
    annotations: placeLabels(element, labels, across.axis.range, up.axis.range),
    showlegend: true,
  });
}

// Logarithmic where a few far rows would press the others into a corner.
function distanceScale(values, limit) {
  const highest = Math.max(limit, ...values);
  if (limit > 0 && highest > 20 * limit && values.every((value) => value !== 0)) {
    const logs = [limit, ...values].map(Math.log10);
    return { place: Math.log10, axis: { type: "log", range: span(logs, 0.04), exponentformat: "power" } };
  }
  return { place: (value) => value, axis: { range: span([0, highest || 1], 0.04) } };
}

