// Filters the causes, the tables and the charts. Each control is named after the data attribute that it
// tests, and after its parameter in the URL's query, which keeps the filter over a reload.
const form = document.querySelector(".filters");
const controls = [...(form?.querySelectorAll("input, select") ?? [])];
const highlightedNames = new Set();

const getSearchText = () => form.elements.optimizer.value.trim().toLowerCase();
const matchesSearch = (element) => element.dataset.optimizer.toLowerCase().includes(getSearchText());
const matchesMenus = (element) =>
  controls.every(({ name, value }) => name === "optimizer" || !value || element.dataset[name] === value);

function filterTable(table) {
  const matchingColumns = new Set([0]);
  for (const row of table.tBodies[0].rows) {
    const cells = [...row.cells].slice(1);
    const matches = matchesSearch(row) ? cells.filter(matchesMenus) : [];
    row.hidden = !matches.length;
    for (const cell of cells) cell.classList.toggle("excluded", !matches.includes(cell));
    for (const cell of matches) matchingColumns.add(cell.cellIndex);
  }
  for (const cell of table.querySelectorAll("th, td")) cell.hidden = !matchingColumns.has(cell.cellIndex);
}

function filterCauses(group) {
  const causes = [...group.querySelectorAll(".causes > li")];
  for (const cause of causes) {
    const links = [...cause.querySelectorAll(".links > li")];
    for (const link of links) link.hidden = !matchesSearch(link) || !matchesMenus(link);
    cause.hidden = links.every((link) => link.hidden);
  }
  const visibleCount = causes.filter((cause) => !cause.hidden).length;
  const total = formatCount(causes.length, "cause");
  group.querySelector(".count").textContent = visibleCount < causes.length ? `${visibleCount} of ${total}` : total;
  group.hidden = !visibleCount;
}

// `hoveredName` is highlighted too, while the pointer is on it in a legend.
function filterCharts(hoveredName) {
  const elements = [...document.querySelectorAll("figure [data-optimizer]")];
  const isHighlighted = ({ dataset }) => highlightedNames.has(dataset.optimizer) || dataset.optimizer === hoveredName;
  const hasHighlight = elements.some((element) => matchesSearch(element) && isHighlighted(element));
  document.body.classList.toggle("searching", Boolean(getSearchText()));
  for (const element of elements) {
    let state = getSearchText() ? "selected" : "";
    if (hasHighlight) state = isHighlighted(element) ? "selected" : "dimmed";
    element.dataset.state = matchesSearch(element) ? state : "excluded";
    element.querySelector("button")?.setAttribute("aria-pressed", highlightedNames.has(element.dataset.optimizer));
  }
}

function applyFilters() {
  document.querySelectorAll("table").forEach(filterTable);
  document.querySelectorAll(".cause-group").forEach(filterCauses);
  filterCharts();
  const rows = [...document.querySelectorAll("tbody tr")];
  const countNames = (someRows) => new Set(someRows.map((row) => row.dataset.optimizer)).size;
  const visibleCount = countNames(rows.filter((row) => !row.hidden));
  form.elements.count.value = `${visibleCount} of ${formatCount(countNames(rows), "optimizer")}`;
}

function readQuery() {
  const query = new URLSearchParams(location.search);
  for (const control of controls) {
    control.value = query.get(control.name) ?? "";
    if (control.selectedIndex < 0) control.value = ""; // a link from a run that had other verdicts
  }
  for (const name of query.getAll("highlight")) highlightedNames.add(name);
  applyFilters();
}

function writeQuery() {
  applyFilters();
  const url = new URL(location);
  for (const { name, value } of controls) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  url.searchParams.delete("highlight");
  for (const name of highlightedNames) url.searchParams.append("highlight", name);
  try {
    history.replaceState(null, "", url);
  } catch {
    // A sandboxed frame may not change its URL. The filter still applies.
  }
}

if (form) {
  form.hidden = false;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", writeQuery);
  readQuery();
  // Back may lead to an entry with another query. The filter stays, so that entry is updated.
  addEventListener("popstate", writeQuery);
  for (const entry of document.querySelectorAll(".legend [data-optimizer]")) {
    const name = entry.dataset.optimizer;
    entry.addEventListener("click", () => {
      if (!highlightedNames.delete(name)) highlightedNames.add(name);
      writeQuery();
    });
    entry.addEventListener("pointerenter", ({ pointerType }) => pointerType === "mouse" && filterCharts(name));
    entry.addEventListener("pointerleave", () => filterCharts());
  }
}
