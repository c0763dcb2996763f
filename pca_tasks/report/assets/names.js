// The user's text in a plot: safe, in its own direction, and short without being ambiguous.

const NAME_SIZE = 11;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
const SEGMENTER = new Intl.Segmenter();
const RULER = Object.assign(document.createElement("canvas").getContext("2d"), { font: `${NAME_SIZE}px ${FONT}` });

const widthOf = (text) => RULER.measureText(text).width;
// Thousands of names may be shortened for one plot, and measuring and segmenting are slow.
const letterWidths = {};
const letterWidth = (letter) => (letterWidths[letter] ??= widthOf(letter));
const lettersOf = (text) => (/^[ -~]*$/.test(text) ? [...text] : Array.from(SEGMENTER.segment(text), ({ segment }) => segment));

// Plotly reads tags, entities and %{fields} in any text, so all of the user's passes through here.
function literal(text) {
  const safe = text.replace(/\s+/g, " ").replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  return RIGHT_TO_LEFT.test(text) ? `\u2068${safe}\u2069` : safe; // isolated, or it reorders what follows
}

// The whole of a name, on as many lines as a phone's hover box needs.
function inFull(text) {
  const lines = [""];
  for (const letter of widthOf(text) > 200 ? lettersOf(text) : [text]) {
    if (lines.at(-1) && widthOf(lines.at(-1) + letter) > 200) lines.push("");
    lines[lines.length - 1] += letter;
  }
  return lines.map(literal).join("<br>");
}

// As many letters as fit, those nearest to the `anchors` first.
function abridged(letters, anchors, width) {
  const distances = letters.map((_, at) => Math.min(...anchors.map((anchor) => Math.abs(at - anchor))));
  let room = width - (anchors.length - 1) * letterWidth("…");
  const nearest = range(letters.length).sort((a, b) => distances[a] - distances[b]);
  const kept = new Set(nearest.filter((at) => (room -= letterWidth(letters[at])) >= 0));
  return letters.map((letter, at) => (kept.has(at) ? letter : kept.has(at - 1) || !at ? "…" : "")).join("");
}

// Maps each name to one that fits the width. Each keeps its ends, and where it differs from its like.
function shortNames(names, width) {
  const shorts = new Map(names.map((name) => [name, name]));
  const long = [...shorts.keys()].filter((name) => widthOf(name) > width).map((name) => {
    const letters = lettersOf(name);
    return { name, letters, anchors: [0, letters.length - 1] };
  });
  const shorten = (entry, room = width) => abridged(entry.letters, entry.anchors, room);
  const clashes = () => [...Map.groupBy(long, ({ name }) => shorts.get(name)).values()].filter((group) => group.length > 1);

  for (const entry of long) shorts.set(entry.name, shorten(entry));
  for (let round = 0; round < 3; round++) {
    for (const group of clashes()) {
      const fork = group[0].letters.findIndex((letter, at) => group.some(({ letters }) => letters[at] !== letter));
      for (const entry of group) {
        entry.anchors.push(fork + 0.25);
        shorts.set(entry.name, shorten(entry));
      }
    }
  }
  clashes().flat().forEach((entry, at) => shorts.set(entry.name, `${shorten(entry, width - widthOf(` #${at + 1}`))} #${at + 1}`));
  return shorts;
}

// Plotly has no hover text for ticks and legends, but SVG has.
function titleShortNames(element, shorts) {
  const fullNames = new Map([...shorts].filter(([name, short]) => name !== short).map(([name, short]) => [literal(short), name]));
  const addTitles = () => {
    for (const text of element.querySelectorAll(".xtick text, .ytick text, .legendtext")) {
      const name = fullNames.get(text.dataset.unformatted);
      if (!name || text.parentNode.querySelector("title")) continue;
      text.parentNode.appendChild(document.createElementNS(text.namespaceURI, "title")).textContent = name;
    }
  };
  addTitles();
  element.on("plotly_afterplot", addTitles);
}
