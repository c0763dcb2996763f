// The scree and the cumulative variance.

const MOST_BARS = 80;

const keptColors = (values, kept) => values.map((_, at) => colorOf(at < kept ? "accent" : "faint"));

function scree(element) {
  const { eigenvalues, kept, nBars } = DATA.spectrum;
  const shares = DATA.spectrum.shares.slice(0, nBars);
  const trace = {
    x: shares.map((_, at) => at + 1),
    y: shares,
    hoverinfo: "text",
    hovertext: shares.map((share, at) =>
      `<b>PC${at + 1}</b><br>${percent(share)} of the variance<br>eigenvalue ${rounded(eigenvalues[at])}`),
    marker: { color: keptColors(shares, kept) },
  };
  const form = shares.length <= MOST_BARS ? { type: "bar" } : { mode: "lines+markers", line: { color: colorOf("faint"), width: 1 } };
  const yaxis = axis("Share of the variance", { tickformat: ".1~%", rangemode: "tozero" });
  return draw(element, [{ ...trace, ...form }], { xaxis: countAxis("Component", shares.length), yaxis, ...cuts(element, shares.length) });
}

function cumulative(element) {
  const { cumulative: totals, rmse, compression, kept } = DATA.spectrum;
  const trace = {
    x: totals.map((_, at) => at + 1),
    y: totals,
    mode: "lines+markers",
    line: { color: colorOf("faint"), width: 1.5 },
    marker: { color: keptColors(totals, kept), size: totals.length > 40 ? 4 : 8 },
    hoverinfo: "text",
    hovertext: totals.map((total, at) =>
      `<b>Up to PC${at + 1}</b><br>${percent(total)} of the variance<br>` +
      `reconstruction error ${rounded(rmse[at])}<br>compression ratio ${rounded(compression[at])}`),
  };
  const isEarly = kept < 0.55 * totals.length;
  const note = {
    x: kept,
    y: totals[kept - 1],
    text: `<b>${kept} kept: ${percent(totals[kept - 1])}</b>`,
    font: { color: colorOf("accent") },
    bgcolor: colorOf("paper"),
    xanchor: isEarly ? "left" : "right",
    ax: isEarly ? 14 : -14,
    ay: totals[kept - 1] > 0.25 ? 28 : -28,
    arrowcolor: colorOf("accent"),
    arrowwidth: 1,
  };
  return draw(element, [trace], {
    xaxis: countAxis("Components kept", totals.length),
    yaxis: axis("Variance explained", { tickformat: ".0%", range: [0, 1.05] }),
    shapes: cuts(element, totals.length).shapes,
    annotations: [note],
  });
}

function countAxis(title, count) {
  const room = Math.max(0.6, count / 60);
  return axis(title, { range: [0.4, count + room], dtick: count <= 12 ? 1 : undefined, tickformat: "d", tickangle: 0, showgrid: false, zeroline: false });
}

// One line for each answer, named by the rules that gave it.
function cuts(element, count) {
  const rules = DATA.spectrum.rules.filter((rule) => rule.k <= count);
  const answers = [...new Set(rules.map((rule) => rule.k))].sort((a, b) => a - b);
  const shapes = answers.map((k) => ({
    type: "line", x0: k + 0.5, x1: k + 0.5, yref: "paper", y0: 0, y1: 1,
    line: { color: colorOf("contrast"), width: 1, dash: "dot" },
  }));
  // Lines too close for a label each share one.
  const nearest = (24 * count) / (element.clientWidth - MARGIN.l - MARGIN.r);
  const groups = [];
  for (const k of answers) {
    if (!groups.length || k - groups.at(-1).k >= nearest) groups.push({ members: [] });
    groups.at(-1).k = k;
    groups.at(-1).members.push(...rules.filter((rule) => rule.k === k));
  }
  const annotations = groups.map(({ k, members }) => ({
    x: k + 0.5,
    xanchor: count - k >= nearest / 2 ? "left" : "center",
    yref: "paper",
    y: 1,
    yanchor: "top",
    textangle: -90,
    showarrow: false,
    font: { color: colorOf("contrast"), size: 11 },
    bgcolor: `${colorOf("paper")}e6`,
    text: members.length > 1 ? `${members.length} rules` : members[0].name,
    hovertext: members.map((rule) => `${rule.name}: ${rule.k}`).join("<br>"),
  }));
  return { shapes, annotations };
}

