// Placing labels so that none covers another. One with no room is left to the hover text.

const SIDES = [[1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [-1, 1], [1, -1], [-1, -1]];

const labelWidth = (element) => Math.min(150, 0.33 * element.clientWidth);

// Labels a drawn plot, and again after each zoom. `items` are {x, y, text, color}, the most important
// first; `outward` ones point away from the origin, and `backed` ones hide what lies behind them.
// Their short forms differ from those of all the `names`.
function addLabels(element, items, names = items.map((item) => item.text)) {
  const shorts = shortNames(names, labelWidth(element));
  const place = () => Plotly.relayout(element, { annotations: placedLabels(element, items, shorts) });
  element.on("plotly_relayout", (change) => "annotations" in change || place());
  return place();
}

function placedLabels(element, items, shorts) {
  const { width, height } = element.querySelector(".nsewdrag").getBoundingClientRect();
  const { xaxis, yaxis } = element.layout;
  // An annotation on a logarithmic axis is placed by its logarithm.
  const along = ({ type }, value) => (type === "log" ? Math.log10(value) : value);
  const share = ({ range: [low, high] }, value) => (value - low) / (high - low);
  const spots = items.map((item) => {
    const [x, y] = [along(xaxis, item.x), along(yaxis, item.y)];
    return { ...item, x, y, across: width * share(xaxis, x), up: height * share(yaxis, y) };
  });
  const taken = spots.map(({ across, up }) => ({ across, up, w: 2, h: 2 }));
  const isFree = (box) =>
    Math.abs(box.across - width / 2) + box.w <= width / 2 &&
    Math.abs(box.up - height / 2) + box.h <= height / 2 &&
    taken.every((other) =>
      Math.abs(other.across - box.across) >= other.w + box.w || Math.abs(other.up - box.up) >= other.h + box.h);

  return spots.flatMap(({ x, y, across, up, text, color, outward, backed }) => {
    const short = shorts.get(text);
    const [w, h] = [widthOf(short) / 2 + 2, 7.5];
    const lead = ([dx, dy]) => (dx * x + dy * y) / Math.hypot(dx, dy);
    const sides = outward ? [...SIDES].sort((a, b) => lead(b) - lead(a)) : SIDES;
    const box = sides
      .map(([dx, dy]) => ({ across: across + dx * (w + 4), up: up + dy * (h + 4), w, h }))
      .find(isFree);
    if (!box) return [];
    taken.push(box);
    return {
      x,
      y,
      text: literal(short),
      hovertext: short === text ? undefined : inFull(text),
      font: { size: NAME_SIZE, color },
      showarrow: false,
      borderpad: 0,
      bgcolor: backed ? `${colorOf("paper")}d9` : undefined,
      xanchor: "center",
      yanchor: "middle",
      xshift: box.across - across,
      yshift: box.up - up,
    };
  });
}
