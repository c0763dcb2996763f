// Each plot is drawn when it nears the screen, and again when the controls, width or colours change.

const FIXED = { scree, cumulative, loadings, correlation, supplementary, control, distribution };
const CONTROLLED = { scores, scores3d, biplot, circle, distances };
const PLOTS = { ...FIXED, ...CONTROLLED };

// Plots of which a page has many say their kind apart from their id.
const kindOf = (element) => element.dataset.kind ?? element.id;

async function show(element) {
  watcher.unobserve(element);
  await PLOTS[kindOf(element)](element);
  element.dataset.drawn = "true";
}

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => show(entry.target)),
  { rootMargin: "200px" },
);

function redraw(plots) {
  for (const element of document.querySelectorAll(".plot")) {
    if (!(kindOf(element) in plots)) continue;
    delete element.dataset.drawn;
    watcher.observe(element);
  }
}

if (CONTROLS) {
  ROOT.classList.toggle("no-webgl", CONTROLS.z !== undefined && !document.createElement("canvas").getContext("webgl"));
  const options = DATA.components.map((name, at) => [name, at]);
  if (options.length === 1) options.unshift(["Row", BY_ROW]);
  ["x", "y", "z"].forEach((name, at) => {
    CONTROLS[name]?.append(...options.map(([text, value], i) => new Option(text, value, i === at, i === at)));
  });
  document.getElementById("controls").addEventListener("change", () => redraw(CONTROLLED));
}
redraw(PLOTS);

let drawnWidth = ROOT.clientWidth;
addEventListener("resize", () => {
  if (ROOT.clientWidth === drawnWidth || isPrinting()) return; // a phone's height changes as it scrolls
  drawnWidth = ROOT.clientWidth;
  redraw(PLOTS);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => isPrinting() || redraw(PLOTS));
addEventListener("beforeprint", () => {
  ROOT.classList.add("printing");
  document.querySelectorAll(".plot").forEach(show);
});
addEventListener("afterprint", () => {
  ROOT.classList.remove("printing");
  redraw(PLOTS);
});
