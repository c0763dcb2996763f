// Each plot is drawn when it nears the screen, and again after the controls change.

const FIXED = { scree, cumulative, loadings, correlation, supplementary };
const CONTROLLED = { scores, scores3d, biplot, circle, distances };
const PLOTS = { ...FIXED, ...CONTROLLED };

async function show(element) {
  watcher.unobserve(element);
  await PLOTS[element.id](element);
  element.dataset.drawn = "true";
}

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => show(entry.target)),
  { rootMargin: "200px" },
);

function watch(plots) {
  for (const element of document.querySelectorAll(".plot")) {
    if (!(element.id in plots)) continue;
    delete element.dataset.drawn;
    watcher.observe(element);
  }
}

if (CONTROLS) {
  const options = DATA.components.map((name, at) => [name, at]);
  if (options.length === 1) options.unshift(["Row", BY_ROW]);
  ["x", "y", "z"].forEach((name, at) => {
    CONTROLS[name]?.append(...options.map(([text, value], i) => new Option(text, value, i === at, i === at)));
  });
  document.getElementById("controls").addEventListener("change", () => watch(CONTROLLED));
}
watch(PLOTS);
addEventListener("beforeprint", () => document.querySelectorAll(".plot:not([data-drawn])").forEach(show));
