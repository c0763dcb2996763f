// Placing labels so that none covers another. One with no room is left to the hover text.

const LABEL_LETTERS = 20;
const SIDES = [[1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [-1, 1], [1, -1], [-1, -1]];

// `items` are {x, y, text, color, outward}, the most important first. Returns annotations.
function placeLabels(element, items, xRange, yRange) {
  const width = element.clientWidth - MARGIN.l - MARGIN.r;
  const height = element.clientHeight - MARGIN.t - MARGIN.b;
  const across = (x) => ((x - xRange[0]) / (xRange[1] - xRange[0])) * width;
  const up = (y) => ((y - yRange[0]) / (yRange[1] - yRange[0])) * height;
  const taken = items.map((item) => ({ x: across(item.x), y: up(item.y), w: 2, h: 2 }));
  const isFree = (box) =>
    Math.abs(box.x - width / 2) + box.w <= width / 2 &&
    Math.abs(box.y - height / 2) + box.h <= height / 2 &&
    taken.every((other) =>
      Math.abs(other.x - box.x) >= other.w + box.w || Math.abs(other.y - box.y) >= other.h + box.h);

  return items.flatMap(({ x, y, text, color, outward }) => {
    const [w, h] = [3.5 * Math.min(text.length, LABEL_LETTERS) + 1, 6.5];
    const lead = ([dx, dy]) => (dx * x + dy * y) / Math.hypot(dx, dy);
    const sides = outward ? [...SIDES].sort((a, b) => lead(b) - lead(a)) : SIDES;
    const box = sides
      .map(([dx, dy]) => ({ x: across(x) + dx * (w + 4), y: up(y) + dy * (h + 4), w, h, dx, dy }))
      .find(isFree);
    if (!box) return [];
    taken.push(box);
    return {
      x,
      y,
      text: literal(text, LABEL_LETTERS),
      font: { size: 11, color },
      showarrow: false,
      borderpad: 0,
      bgcolor: outward ? "rgba(255, 255, 255, 0.7)" : undefined,
      xanchor: ["right", "center", "left"][box.dx + 1],
      xshift: 4 * box.dx,
      yshift: box.dy * (h + 4),
    };
  });
}

