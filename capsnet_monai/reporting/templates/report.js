// The case that is shown, the keys, and the state that a reload or Back returns to.
const main = document.querySelector("main");
const FIELDS = ["show", "search", "group", "columns"];
const SWITCHES = ["bare", "enlarged", "beside"];
let state = { show: "*", search: "", group: "", columns: "", sort: "by-status", isDescending: false };
// The least width of a session beside others, in pixels.
const SESSION_WIDTH = 380;
let current;
let chosen = [];

function unfold({ section }) {
  const folded = section.querySelector("noscript");
  if (folded) folded.outerHTML = folded.textContent;
  for (const row of section.querySelectorAll("[data-measure]")) {
    const isChosen = chosen.includes(Number(row.dataset.measure));
    row.classList.toggle("unchosen", !isChosen);
    row.hidden = !isChosen && Boolean(state.group || state.columns.trim());
  }
}

function select(one) {
  current?.row.removeAttribute("aria-current");
  main.querySelectorAll(".shown").forEach((section) => section.classList.remove("shown", "current"));
  current = one;
  const together = state.beside && one?.series.length ? sessionsThatFit(one) : [one].filter(Boolean);
  together.forEach((member, place) => {
    unfold(member);
    member.section.classList.add("shown");
    member.section.style.order = place;
  });
  main.classList.toggle("several", together.length > 1);
  alignPictures(together);
  if (one) {
    one.section.classList.add("current");
    one.row.setAttribute("aria-current", "true");
    revealRow(one.row);
  }
  const shown = shownCases();
  byId("position").value = `${shown.indexOf(one) + 1} of ${shown.length}`;
  byId("nothing").hidden = Boolean(one);
  byId("beside").disabled = !one?.series.length;
  showDecision();
  remember();
}

// The first session, against which the change is measured, and those around this one.
function sessionsThatFit(one) {
  const [first, ...later] = one.series.map((number) => cases[number - 1]);
  const room = Math.max(1, Math.floor(main.clientWidth / SESSION_WIDTH) - 1);
  const start = Math.max(0, later.indexOf(one) + 1 - room);
  return [first, ...later.slice(start, start + room)];
}

// A session may have a correction to show, or lack a structure. The heading, notes and figures take three rows.
function alignPictures(together) {
  const figures = together.flatMap(({ section }) => [...section.querySelectorAll("figure")]);
  const titleOf = (figure) => figure.querySelector("figcaption").textContent;
  const titles = [...new Set(figures.map(titleOf))];
  for (const figure of figures) figure.style.gridRow = 4 + titles.indexOf(titleOf(figure));
  main.style.setProperty("--rows", 3 + titles.length);
}

// scrollIntoView would scroll the whole page too, and the case out of sight.
function revealRow(row) {
  const [list, top] = [byId("list"), row.offsetTop - tHead.offsetHeight];
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight));
}

function revealCase() {
  const { top, bottom } = main.getBoundingClientRect();
  const bar = byId("deciding").offsetHeight;
  // Within a long case the place stays, so that the same slices follow each other.
  if (top > bar || bottom < innerHeight) scrollBy(0, top - bar);
}

function showDecision() {
  for (const id of ["accept", "reject", "undo", "note"]) byId(id).disabled = !current?.mask;
  for (const id of ["accept", "reject"]) byId(id).ariaPressed = current?.row.dataset.review === id;
  byId("note").value = (current && cellsOf(current)?.note) ?? "";
}

function remember() {
  try {
    history.replaceState({ ...state, name: current?.name }, "", current ? `#${current.section.id}` : location.hash);
  } catch {
    // Safari refuses when a key is held down for long.
  }
}

function update(changes, wanted = current) {
  Object.assign(state, changes);
  for (const id of FIELDS) if (byId(id).value !== state[id]) byId(id).value = state[id];
  // A page that was written anew may lack the choice.
  if (byId("show").selectedIndex < 0) state.show = byId("show").value = "*";
  if (byId("group").selectedIndex < 0) state.group = byId("group").value = "";
  for (const id of SWITCHES) byId(id).ariaPressed = document.body.classList.toggle(id, Boolean(state[id]));
  showColumns((chosen = matchingMeasures(state.group, state.columns)));
  if (changes.sort || !tHead.querySelector("[aria-sort]")) sortRows(state.sort, state.isDescending);
  // A case that was just decided stays in a list such as "to review" until one steps on.
  if ("show" in changes || "search" in changes) filterRows(state.show, state.search);
  select(wanted && !wanted.row.hidden ? wanted : shownCases()[0]);
}

function restore() {
  const { name, ...stored } = history.state ?? {};
  const wanted = cases.find((one) => one.name === name) ?? cases.find(({ section }) => `#${section.id}` === location.hash);
  update({ ...state, ...stored }, wanted ?? null);
  if (!wanted?.row.hidden) return;
  // A link to a case outranks the filter, and the case that was shown stays as it does after a decision.
  wanted.row.hidden = false;
  update(name === undefined ? { show: "*", search: "" } : {}, wanted);
}

function step(distance) {
  const shown = shownCases();
  const hasFocus = body.contains(document.activeElement);
  const next = shown[shown.indexOf(current) + distance] ?? current;
  if (state.show.includes("review") && next !== current) update({ show: state.show }, next);
  else select(next);
  if (hasFocus) current?.row.querySelector("a").focus({ preventScroll: true });
  revealCase();
}

function decide(decision) {
  record(current, { decision, mask_checksum: current?.checksum });
  showDecision();
}

const toggle = (id) => byId(id).disabled || update({ [id]: !state[id] });
const ACTIONS = {
  previous: () => step(-1),
  next: () => step(1),
  accept: () => decide("accept"),
  reject: () => decide("reject"),
  undo: () => decide(""),
  download: downloadDecisions,
  ...Object.fromEntries(SWITCHES.map((id) => [id, () => toggle(id)])),
};
const KEYS = {
  arrowleft: ACTIONS.previous,
  k: ACTIONS.previous,
  arrowright: ACTIONS.next,
  j: ACTIONS.next,
  a: ACTIONS.accept,
  r: ACTIONS.reject,
  u: ACTIONS.undo,
  n: () => byId("note").focus(),
  o: ACTIONS.bare,
  e: ACTIONS.enlarged,
  s: ACTIONS.beside,
  escape: () => update({ enlarged: false }),
};

// With the focus there, the keys that scroll move through the slices.
const focusCase = () => main.focus({ preventScroll: true });

for (const [id, action] of Object.entries(ACTIONS)) byId(id).addEventListener("click", action);
for (const place of [byId("deciding"), byId("viewing"), body]) {
  place.addEventListener("click", ({ detail, target }) => detail && !target.matches("input") && focusCase());
}
for (const id of FIELDS) {
  const cleared = id === "group" ? { columns: "" } : {};
  byId(id).addEventListener("input", ({ target }) => update({ ...cleared, [id]: target.value }));
}
byId("note").addEventListener("input", ({ target }) => record(current, { note: target.value }));
tHead.addEventListener("click", ({ target }) => {
  const heading = target.closest("th");
  if (heading) update({ sort: heading.id, isDescending: heading.getAttribute("aria-sort") === "ascending" }, null);
});
body.addEventListener("click", (event) => {
  event.preventDefault();
  select(caseOf.get(event.target.closest("tr")) ?? current);
  revealCase();
});
main.addEventListener("click", ({ target }) => {
  const picture = target.closest(".panel, .fixed");
  const clicked = cases.find(({ section }) => section.contains(target));
  if (clicked && clicked !== current) return select(clicked);
  if (!picture) return;
  toggle("enlarged");
  picture.scrollIntoView({ block: "center" });
});
document.addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  if (event.target.matches("input")) {
    if ((key === "enter" || (key === "escape" && event.target.id === "note")) && !event.isComposing) focusCase();
  } else if (Object.hasOwn(KEYS, key) && !(event.altKey || event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    KEYS[key]();
  }
});

// Paper gets the cases that the table shows, in its order.
addEventListener("beforeprint", () => {
  const shown = shownCases();
  shown.forEach(unfold);
  for (const { section, row } of cases) section.classList.toggle("filtered", row.hidden);
  main.append(...shown.map(({ section }) => section));
  byId("filtered").textContent = shown.length < cases.length ? `Filtered to ${shown.length} of ${cases.length} cases.` : "";
});
addEventListener("storage", () => {
  reloadIfOutdated();
  loadDecisions();
  cases.forEach(markDecision);
  showProgress();
  if (document.activeElement !== byId("note")) showDecision();
});
addEventListener("popstate", restore);
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  reloadIfOutdated();
  restore();
});
addEventListener("resize", () => state.beside && select(current));

settleDecisions();
cases.forEach(markDecision);
showProgress();
restore();
// Not sooner, since the browser goes to the address's case at the end of loading, and drops the focus.
addEventListener("load", () => document.activeElement === document.body && focusCase());
