// Sorting and searching the table of groups.

const [HEADINGS, ...GROUPS] = document.getElementById("groups").rows;
const NAMES = new Intl.Collator("en", { numeric: true });

function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of HEADINGS.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const entries = GROUPS.map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, value: cell.dataset.value ?? cell.firstChild.textContent };
  });
  const compare = heading.cellIndex ? (a, b) => a - b : NAMES.compare;
  // Groups with no value come last, either way.
  entries.sort((a, b) => (a.value === "") - (b.value === "") || sign * compare(a.value, b.value));
  HEADINGS.parentNode.replaceChildren(HEADINGS, ...entries.map(({ row }) => row));
}

for (const heading of HEADINGS.cells) heading.addEventListener("click", () => sortBy(heading));
document.getElementById("find").addEventListener("input", ({ target }) => {
  const sought = target.value.trim().toLowerCase();
  for (const row of GROUPS) row.hidden = !row.cells[0].firstChild.textContent.toLowerCase().includes(sought);
});
