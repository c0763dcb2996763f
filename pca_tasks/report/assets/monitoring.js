// A scored batch: the control charts, and a drifted feature against its training rows.

const TIMELINE = DATA.timeline;

function describeStretch(measure, name, at) {
  const [first, count] = [TIMELINE.row[at], TIMELINE.n_rows[at]];
  const lines = TIMELINE.title === null ? [] : [`<b>${TIMELINE.places[at]}</b>`];
  const [peak, mean] = [measure, `${measure}_mean`].map((key) => rounded(TIMELINE[key][at]));
  const rows = count === 1 ? `row ${whole(first)}` : `${whole(count)} rows from row ${whole(first)}`;
  return [...lines, rows, count === 1 ? `${name} ${peak}` : `${name}: peak ${peak}, mean ${mean}`].join("<br>");
}

// Each point is a row, or the peak of a stretch of rows above the stretch's mean.
function controlTraces(measure, name, yaxis) {
  const isStretched = TIMELINE.n_rows.some((count) => count > 1);
  const line = (key, color) => ({ x: TIMELINE.places, y: TIMELINE[key], yaxis, mode: "lines", line: { color, width: 1, simplify: false } });
  const peaks = {
    ...line(measure, colorOf(isStretched ? "faint" : "accent")),
    // A line cannot show a row between two gaps.
    mode: "lines+markers",
    marker: { size: TIMELINE[measure].map((_, at, all) => ((all[at - 1] ?? all[at + 1] ?? null) === null ? 4 : 0)), opacity: 1, line: { width: 0 } },
    hoverinfo: "text",
    hovertext: TIMELINE.places.map((_, at) => describeStretch(measure, name, at)),
  };
  return isStretched ? [peaks, { ...line(`${measure}_mean`, colorOf("accent")), hoverinfo: "skip" }] : [peaks];
}

// An end that has no time of its own is drawn at that of its stretch.
function endsOf({ start, end, first_row, last_row }) {
  const placeOf = (row) => TIMELINE.places[TIMELINE.row.findLastIndex((first) => first <= row)];
  return TIMELINE.title === null ? [first_row, last_row] : [start ?? placeOf(first_row), end ?? placeOf(last_row)];
}

function episodeBand(episode) {
  const [start, end] = endsOf(episode);
  // The outline keeps a brief episode of a long batch visible.
  const [fillcolor, line] = [`${colorOf("bad")}1f`, { color: `${colorOf("bad")}55`, width: 1 }];
  return { type: "rect", x0: start, x1: end, yref: "paper", y0: 0, y1: 1, fillcolor, line, layer: "below" };
}

// The numbers of the listed episodes, each above its middle. Where room is short, the longest get it.
function episodeNumbers(element) {
  // The times have no zone, and UTC keeps the browser's own from moving them.
  const along = (place) => (TIMELINE.isDated ? Date.parse(place.includes(" ") ? `${place.replace(" ", "T")}Z` : place) : place);
  const [low, high] = span(TIMELINE.places.map(along), 0.05);
  const room = (high - low) / (element.clientWidth - 120);
  const font = { size: NAME_SIZE, color: colorOf("bad") };
  const numbers = [];
  for (const episode of TIMELINE.episodes.filter(({ listed }) => listed).sort((a, b) => b.n_rows - a.n_rows)) {
    const [text, [start, end]] = [String(episode.number), endsOf(episode).map(along)];
    const middle = (start + end) / 2;
    const isClear = (other) => Math.abs(other.middle - middle) > room * (widthOf(text + other.text) / 2 + 6);
    if (numbers.every(isClear)) numbers.push({ text, middle });
  }
  const placeAt = (middle) => (TIMELINE.isDated ? new Date(middle).toISOString().slice(0, -1) : middle);
  return numbers.map(({ text, middle }) => ({ text, x: placeAt(middle), y: 1, yref: "paper", yanchor: "bottom", showarrow: false, font }));
}

function control(element) {
  const charts = [["t2", "T²"], ["spe", "SPE"]].filter(([measure]) => DATA.limits[measure] !== null);
  const title = TIMELINE.title === null ? "Row" : literal(shortNames([TIMELINE.title], 200).get(TIMELINE.title));
  const layout = {
    xaxis: axis(TIMELINE.zone ? `${title} (${literal(TIMELINE.zone)})` : title, { type: TIMELINE.isDated ? "date" : "linear", anchor: `y${charts.length}`, minexponent: 15, zeroline: false }),
    shapes: TIMELINE.episodes.map(episodeBand),
    annotations: episodeNumbers(element),
    margin: { ...MARGIN, t: MARGIN.t + 18 },
    hovermode: "x",
  };
  const traces = charts.flatMap(([measure, name], at) => {
    const [suffix, limit] = [at ? at + 1 : "", DATA.limits[measure]];
    const values = [...TIMELINE[measure], ...TIMELINE[`${measure}_mean`]].filter((value) => value !== null);
    const domain = charts.length === 1 ? [0, 1] : at ? [0, 0.47] : [0.53, 1];
    layout[`yaxis${suffix}`] = { ...distanceAxis(name, values, limit, 5), domain };
    layout.shapes.push({ ...limitLine("y", limit), yref: `y${suffix}` });
    return controlTraces(measure, name, `y${suffix}`);
  });
  return draw(element, traces, layout);
}

// Box plots from quantiles, with whiskers at 1% and 99%.
function distribution(element) {
  const feature = DATA.distributions[element.dataset.at];
  const box = (name, quantiles, color) => ({
    type: "box",
    orientation: "h",
    y: [name],
    ...Object.fromEntries(["lowerfence", "q1", "median", "q3", "upperfence"].map((key, at) => [key, [quantiles[at]]])),
    line: { color, width: 1.5 },
    hoverinfo: "skip",
  });
  const training = feature.training
    ? box("Training", feature.training, colorOf("muted"))
    : { x: [feature.mean], y: ["Training"], mode: "markers", marker: { color: colorOf("muted") }, error_x: { array: [2 * feature.std] }, hoverinfo: "skip" };
  const ends = [...(feature.training ?? [-2, 2].map((far) => feature.mean + far * feature.std)), ...(feature.batch ?? [])];
  return draw(element, [training, ...(feature.batch ? [box("Batch", feature.batch, colorOf("bad"))] : [])], {
    xaxis: axis("", { range: span(ends, 0.06), nticks: 4, tickangle: 0, zeroline: false, fixedrange: true }),
    yaxis: { type: "category", categoryarray: ["Training", "Batch"], range: [1.5, -0.5], showgrid: false, fixedrange: true },
    margin: { l: 60, r: 24, t: 4, b: 24 },
  });
}
