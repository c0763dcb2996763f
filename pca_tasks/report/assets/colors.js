// The points, and their colours. A colour that is hidden in one plot is hidden in all.

const POINTS = DATA.points;
const N_COLORS = 10;
const hiddenColors = new Set();

const everyRow = () => range(POINTS.t2.length);
const rowNumber = (at) => POINTS.row?.[at] ?? at + 1;
const rowPlace = (at) => (POINTS.file ? `${POINTS.file[at]}, row ${whole(POINTS.file_row[at])}` : `row ${whole(POINTS.row[at])}`);
const rowName = (at) => POINTS.label?.[at] ?? (POINTS.row ? rowPlace(at) : "a sampled row");
const isExtreme = (at) => POINTS.extreme[at] || POINTS.trimmed?.[at];
const visibleRows = (groups) => groups.flatMap((group) => (hiddenColors.has(group.key) ? [] : group.rows));

// The rows by colour: a scale for many numbers, else the commonest values and a group for the rest.
function colorGroups(rows) {
  if (!POINTS.color) return [{ rows, color: colorOf("accent") }];
  const members = Map.groupBy(POINTS.color.filter((value) => value !== null), (value) => value);
  const values = [...members.keys()];
  const isNumber = (value) => value !== null && value.trim() !== "" && Number.isFinite(Number(value));
  const rest = (isPlaced, name) =>
    ({ key: "rest", name, rows: rows.filter((at) => !isPlaced(POINTS.color[at])), color: colorOf("faint"), isRest: true });

  if (values.length > N_COLORS && values.every((value) => isNumber(value) || /^(nan|-?inf)$/.test(value))) {
    return [rest(isNumber), { rows: rows.filter((at) => isNumber(POINTS.color[at])), color: colorOf("muted"), isScale: true }];
  }
  const named = values
    .sort((a, b) => members.get(b).length - members.get(a).length)
    .slice(0, N_COLORS)
    .sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const palette = colorOf("palette").split(/\s+/);
  const groups = named.map((value, at) => ({
    key: `color ${at}`,
    name: value || "(empty)",
    rows: rows.filter((row) => POINTS.color[row] === value),
    color: palette[at],
  }));
  const others = values.length - named.length;
  return [rest((value) => named.includes(value), others ? `${others} more` : "no value"), ...groups];
}

function describeRow(at) {
  const lines = [`<b>${inFull(rowName(at))}</b>`];
  if (POINTS.label?.[at] != null) lines.push(inFull(rowPlace(at)));
  if (POINTS.color?.[at] != null) lines.push(`${inFull(DATA.colorTitle)}: ${inFull(POINTS.color[at])}`);
  lines.push(`T² ${rounded(POINTS.t2[at])}${DATA.limits.spe === null ? "" : `, SPE ${rounded(POINTS.spe[at])}`}`);
  if (POINTS.top_feature?.[at] != null) lines.push(`top feature: ${inFull(POINTS.top_feature[at])}`);
  if (POINTS.trimmed?.[at]) lines.push("trimmed");
  return lines.join("<br>");
}

function colorScale(rows, isFlat) {
  const title = shortNames([DATA.colorTitle], 200).get(DATA.colorTitle);
  return {
    color: rows.map((at) => Number(POINTS.color[at])),
    colorscale: "Viridis",
    showscale: isFlat,
    colorbar: { title: { text: literal(title), side: "right" }, thickness: 10, outlinewidth: 0 },
  };
}

// Draws the groups' rows under the `others` traces. `columns` maps x, y and perhaps z to every point's value.
async function drawPoints(element, groups, columns, layout, { others = [], faint = false } = {}) {
  const count = POINTS.t2.length;
  const size = (count > 500 ? 5 : count > 60 ? 7 : 8) * (columns.z ? 0.55 : 1);
  const opacity = (count > 500 ? 0.6 : 0.85) * (faint ? (count > 500 ? 0.35 : 0.6) : 1);
  // Two abreast in the legend.
  const shorts = shortNames(groups.flatMap((group) => group.name ?? []), Math.min(220, element.clientWidth / 2 - 90));
  const traces = groups.filter((group) => group.rows.length).map(({ key, name, rows, color, isScale, isRest }) => ({
    type: columns.z ? "scatter3d" : "scatter",
    mode: "markers",
    name: name && literal(shorts.get(name)),
    meta: key,
    visible: hiddenColors.has(key) ? "legendonly" : true,
    legendrank: isRest ? 2000 : 1000,
    showlegend: name !== undefined,
    ...Object.fromEntries(Object.entries(columns).map(([direction, values]) => [direction, pick(values, rows)])),
    hoverinfo: "text",
    hovertext: rows.map(describeRow),
    marker: {
      size,
      color,
      opacity: columns.z ? opacity : rows.map((at) => (isExtreme(at) ? 1 : opacity)),
      symbol: rows.map((at) => (POINTS.trimmed?.[at] ? "x" : POINTS.extreme[at] ? "diamond-open" : "circle")),
      ...(isScale && colorScale(rows, !columns.z)),
    },
  }));
  await draw(element, [...traces, ...others], layout);
  titleShortNames(element, shorts);
  element.on("plotly_legendclick", ({ data, curveNumber }) => {
    const key = data[curveNumber].meta;
    if (!hiddenColors.delete(key)) hiddenColors.add(key);
    redraw(CONTROLLED);
    return false;
  });
  element.on("plotly_legenddoubleclick", () => false);
}
