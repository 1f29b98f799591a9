// Search, filter and sort the study's index. The choices are kept in the address, so that they
// outlast a reload, the browser's Back button, and the link back from a scan's page.
const MOST_CHOICES = 24; // a column of the list with more values than this gets no filter
const OWN_FILTERS = ["Status", "Quality", "Reading", "Warnings", "Eye"];

const collator = new Intl.Collator(undefined, { numeric: true });
const body = document.querySelector("tbody");
const ROWS_AT_ONCE = Number(body.dataset.rowsAtOnce);
const search = document.querySelector("#search");
const headings = [...document.querySelectorAll("th:has(button)")];
const nameOf = (heading) => heading.textContent.trim();
const scans = [...body.rows].map((row) => {
  const facts = new Map(JSON.parse(row.dataset.facts));
  return { row, facts, text: [row.textContent, ...facts.values()].join(" ").toLowerCase() };
});
const filters = makeFilters();
let sorted = scans;
let order = { sort: "", falling: false };

function makeFilters() {
  const names = new Set(scans.flatMap(({ facts }) => [...facts.keys()]));
  const made = [];
  for (const name of names) {
    const values = new Set(scans.map(({ facts }) => facts.get(name)).filter(Boolean));
    const fewest = OWN_FILTERS.includes(name) ? 1 : 2;
    if (values.size < fewest || values.size > MOST_CHOICES) continue;
    const select = Object.assign(document.createElement("select"), { name, ariaLabel: name });
    const choices = [...values].sort(collator.compare).map((value) => new Option(value, value));
    select.append(new Option("all", ""), ...choices);
    const label = document.createElement("label");
    label.append(name, select);
    document.querySelector("#clear").before(label);
    made.push(select);
  }
  return made;
}

/** Put the first of the matching rows into the table. A browser is slow to lay out thousands. */
function showRows(most = ROWS_AT_ONCE) {
  const words = search.value.toLowerCase().split(/\s+/);
  const chosen = filters.filter((select) => select.value);
  const matching = sorted.filter(
    ({ facts, text }) =>
      chosen.every((select) => facts.get(select.name) === select.value) &&
      words.every((word) => text.includes(word)),
  );
  body.replaceChildren();
  for (const { row } of matching.slice(0, most)) body.append(Object.assign(row, { hidden: false }));
  document.querySelector("#count").value = `${matching.length} of ${scans.length} match`;
  document.querySelector("#none").hidden = matching.length > 0;
  document.querySelector("#more").hidden = matching.length <= most;
  document.querySelector("#clear").disabled = !search.value && !chosen.length;
}

/** Amounts in different units cannot be compared, so they are sorted by their unit first. */
function compareAmounts(one, other) {
  return one.unitRank - other.unitRank || one.value - other.value;
}

function sortScans() {
  const heading = headings.find((each) => nameOf(each) === order.sort);
  for (const each of headings) each.ariaSort = null;
  sorted = scans;
  if (!heading) return;
  heading.ariaSort = order.falling ? "descending" : "ascending";
  const compare = heading.classList.contains("text")
    ? (one, other) => collator.compare(one.value, other.value)
    : compareAmounts;
  const direction = order.falling ? -1 : 1;
  sorted = scans
    .map((scan) => ({ scan, ...scan.row.cells[heading.cellIndex].dataset }))
    .sort((a, b) => !a.value - !b.value || compare(a, b) * direction) // empty cells go last
    .map(({ scan }) => scan);
}

function keepChoices() {
  const choices = [
    ["search", search.value],
    ["sort", order.sort],
    ["falling", order.falling ? "yes" : ""],
    ...filters.map((select) => [`only ${select.name}`, select.value]),
  ];
  history.replaceState(null, "", `#${new URLSearchParams(choices.filter(([, value]) => value))}`);
}

function restoreChoices() {
  const choices = new URLSearchParams(location.hash.slice(1));
  search.value = choices.get("search") ?? "";
  for (const select of filters) {
    select.value = choices.get(`only ${select.name}`) ?? "";
    if (select.selectedIndex < 0) select.value = ""; // no scan has that value any more
  }
  order = { sort: choices.get("sort") ?? "", falling: choices.has("falling") };
  sortScans();
  showRows();
}

for (const heading of headings) {
  heading.querySelector("button").addEventListener("click", () => {
    const isAmount = !heading.classList.contains("text");
    const falling = order.sort === nameOf(heading) ? !order.falling : isAmount;
    order = { sort: nameOf(heading), falling };
    sortScans();
    showRows();
    keepChoices();
  });
}
document.querySelector("#filters").addEventListener("input", () => {
  showRows();
  keepChoices();
});
document.querySelector("#clear").addEventListener("click", () => {
  for (const control of [search, ...filters]) control.value = "";
  showRows();
  keepChoices();
});
document.querySelector("#more").addEventListener("click", () => {
  showRows(body.rows.length + ROWS_AT_ONCE);
});
// A scan's page hands the choices back through its link to this page.
body.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link) link.hash = location.hash;
});
addEventListener("hashchange", restoreChoices);
restoreChoices();
