"use strict";
document.documentElement.classList.add("scripted");

// Sorts by the cells' data-key. An empty key goes last in both directions.
const collator = new Intl.Collator("en", { numeric: true });
function sortTable(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const getKey = (row) => row.cells[heading.cellIndex].dataset.key ?? row.dataset.optimizer;
  const compareKeys = (a, b) => {
    if (!a || !b) return !a - !b;
    return sign * (isNaN(a - b) ? collator.compare(a, b) : a - b);
  };
  const body = heading.closest("table").tBodies[0];
  body.append(...[...body.rows].sort((a, b) => compareKeys(getKey(a), getKey(b))));
}
for (const heading of document.querySelectorAll("thead th")) {
  heading.addEventListener("click", () => sortTable(heading));
}

// Says which part of a table is out of view, and keeps the sticky cells from covering the focus.
function updateScrollHint(box) {
  const [corner, ...headings] = box.querySelectorAll("thead th:not([hidden])");
  const [left, right] = [corner, box].map((element) => element.getBoundingClientRect().right);
  const rectangles = headings.map((heading) => heading.getBoundingClientRect());
  const leftCount = rectangles.filter((rectangle) => rectangle.left < left - 2).length;
  const rightCount = rectangles.filter((rectangle) => rectangle.right > right + 2).length;
  const rowCount = box.querySelectorAll("tbody tr:not([hidden])").length;
  const isTooTall = box.scrollHeight > box.clientHeight + 1;
  const hints = [
    isTooTall && `${formatCount(rowCount, "row")} ↕`,
    leftCount && `← ${formatCount(leftCount, "more column")}`,
    rightCount && `${formatCount(rightCount, "more column")} →`,
  ];
  const hint = box.previousElementSibling;
  hint.hidden = !isTooTall && box.scrollWidth <= box.clientWidth + 1;
  hint.textContent = hints.filter(Boolean).join("\u2003") || "scroll →";
  box.style.scrollPadding = `${corner.offsetHeight + 4}px 4px 4px ${corner.offsetWidth + 4}px`;
}
function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
for (const box of document.querySelectorAll(".scroll")) {
  box.addEventListener("scroll", () => updateScrollHint(box));
  const observer = new ResizeObserver(() => updateScrollHint(box));
  for (const element of [box, box.firstElementChild]) observer.observe(element);
  box.addEventListener("focusin", ({ target }) => {
    if (target !== box && target.matches(":focus-visible")) {
      target.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
  });
}
