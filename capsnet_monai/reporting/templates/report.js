const byId = (id) => document.getElementById(id);
const { tHead, tBodies: [body] } = document.querySelector("#list table");
const rows = [...body.rows];
const collator = new Intl.Collator(undefined, { numeric: true });
const STEPS = { ArrowLeft: -1, k: -1, ArrowRight: 1, j: 1 };
let current;

const linkOf = (row) => row.querySelector("a");
const sectionOf = (row) => byId(linkOf(row).hash.slice(1));
const shownRows = () => [...body.rows].filter((row) => !row.hidden);

function select(row) {
  if (current) {
    current.removeAttribute("aria-current");
    sectionOf(current).classList.remove("current");
  }
  current = row;
  if (row) {
    row.setAttribute("aria-current", "true");
    sectionOf(row).classList.add("current");
    row.scrollIntoView({ block: "nearest" });
  }
  const shown = shownRows();
  byId("position").value = `${shown.indexOf(row) + 1} of ${shown.length}`;
  byId("nothing").hidden = Boolean(row);
}

function step(distance) {
  const shown = shownRows();
  select(shown[shown.indexOf(current) + distance] ?? current);
  if (body.contains(document.activeElement)) linkOf(current).focus();
}

function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  tHead.querySelector("[aria-sort]").removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const entries = rows.map((row) => {
    const { dataset, textContent } = row.cells[heading.cellIndex];
    return { row, key: "number" in dataset ? Number(dataset.number) : textContent };
  });
  entries.sort(({ key: a }, { key: b }) => {
    if (a === "" || b === "") return (a === "") - (b === "");
    return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
  });
  body.replaceChildren(...entries.map(({ row }) => row));
  select(shownRows()[0]);
}

// macOS stores an accent as a character of its own, and keyboards do not type it so.
const fold = (text) => text.normalize().toLowerCase();

function filter() {
  const wanted = fold(byId("search").value.trim());
  for (const row of rows) {
    const text = fold([linkOf(row).title, linkOf(row).textContent, row.lastElementChild.textContent].join("\n"));
    row.hidden = !row.matches(byId("show").value) || !text.includes(wanted);
  }
  select(current && !current.hidden ? current : shownRows()[0]);
}

for (const heading of tHead.rows[0].cells) heading.addEventListener("click", () => sortBy(heading));
body.addEventListener("click", (event) => {
  event.preventDefault();
  select(event.target.closest("tr") ?? current);
});
byId("previous").addEventListener("click", () => step(-1));
byId("next").addEventListener("click", () => step(1));
byId("show").addEventListener("change", filter);
byId("search").addEventListener("input", filter);
document.addEventListener("keydown", (event) => {
  const modified = event.altKey || event.ctrlKey || event.metaKey;
  if (event.key in STEPS && !modified && !event.target.matches("input")) {
    event.preventDefault();
    step(STEPS[event.key]);
  }
});
filter();
