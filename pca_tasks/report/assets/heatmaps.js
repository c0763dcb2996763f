// The heatmaps. The cells come first: names are shortened, and figures left out, to make room.

const LINE_HEIGHT = 12;

// Positions on both axes, not categories: names may look like numbers.
async function heatmap(element, rowNames, columnNames, z, reach) {
  const shorts = shortNames([...rowNames, ...columnNames], Math.min(150, 0.36 * element.clientWidth));
  const widest = (names) => Math.max(...names.map((name) => widthOf(shorts.get(name))));
  const left = widest(rowNames) + 8;
  const cellWidth = (element.clientWidth - left) / columnNames.length;
  const height = rowNames.length * Math.max(17, Math.min(40, 300 / rowNames.length));
  const isUpright = widest(columnNames) + 4 <= cellWidth;
  const namesColumns = cellWidth >= LINE_HEIGHT;
  const margin = { l: left, r: 0, t: 58, b: 8 + (!namesColumns ? 0 : isUpright ? LINE_HEIGHT : widest(columnNames)) };
  element.style.height = `${height + margin.t + margin.b}px`;

  const ticks = (names) => ({
    tickvals: range(names.length),
    ticktext: names.map((name) => literal(shorts.get(name))),
    tickfont: { size: NAME_SIZE },
    ticks: "",
    showgrid: false,
    zeroline: false,
    fixedrange: true,
  });
  const text = z.map((row) => row.map((value) => (value === null ? "" : reach > 0.1 && reach < 100 ? hundredths(value) : rounded(value, 3))));
  const [rowTitles, columnTitles] = [rowNames.map(inFull), columnNames.map(inFull)];
  const trace = {
    type: "heatmap",
    z,
    zmin: -reach,
    zmax: reach,
    colorscale: colorOf("diverging").split(/\s+/).map((color, at) => [at / 4, color]),
    colorbar: {
      orientation: "h", thickness: 8, outlinewidth: 0, lenmode: "pixels", len: 150, x: 0, xanchor: "left", y: 1 + 8 / height, yanchor: "bottom", ypad: 0,
      tickvals: [-reach, 0, reach], ticktext: [-reach, 0, reach].map((value) => rounded(value, 2)), tickangle: 0, tickfont: { size: 10 },
    },
    xgap: 1,
    ygap: 1,
    text,
    texttemplate: text.flat().every((cell) => widthOf(cell) + 3 <= cellWidth) ? "%{text}" : "",
    textfont: { size: NAME_SIZE },
    hoverinfo: "text",
    hovertext: z.map((row, i) => row.map((value, j) => `${rowTitles[i]}<br>${columnTitles[j]}<br><b>${rounded(value)}</b>`)),
  };
  await draw(element, [trace], {
    xaxis: { ...ticks(columnNames), showticklabels: namesColumns, tickfont: { size: 10 }, tickangle: isUpright ? 0 : -90 },
    yaxis: { ...ticks(rowNames), autorange: "reversed" },
    margin,
  });
  titleShortNames(element, shorts);
}

const namedFeatures = () => pick(FEATURES.names, FEATURES.named);

function loadings(element) {
  const columns = DATA.components.map((_, at) => loadingsOn(at));
  const z = FEATURES.named.map((feature) => columns.map((column) => column[feature]));
  return heatmap(element, namedFeatures(), DATA.components, z, Math.max(...z.flat().map(Math.abs)));
}

function correlation(element) {
  return heatmap(element, namedFeatures(), namedFeatures(), DATA.correlation, 1);
}

function supplementary(element) {
  const { names, correlations } = DATA.supplementary;
  const z = names.map((_, at) => correlations.map((column) => column[at]));
  return heatmap(element, names, DATA.components, z, 1);
}
