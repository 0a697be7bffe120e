// Copies a command, and exports a chart as SVG or CSV. figures.py writes the same formats.
async function copyText(button) {
  const source = button.previousElementSibling;
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(source.textContent);
  } catch {
    // Over plain http there is no clipboard object.
    getSelection().selectAllChildren(source);
    isCopied = document.execCommand("copy");
  }
  button.textContent = isCopied ? "Copied" : "Press Ctrl+C";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function formatSvg(figure) {
  const plot = figure.querySelector("svg").cloneNode(true);
  const labels = plot.querySelector(".export");
  const [, top, width, height] = labels.dataset.box.split(" ");
  labels.removeAttribute("display");
  plot.setAttribute("viewBox", labels.dataset.box);
  plot.setAttribute("width", (width * 5) / 8);
  plot.setAttribute("height", (height * 5) / 8);
  plot.insertAdjacentHTML("afterbegin", `<title></title><style></style><rect y="${top}" width="100%" height="100%" fill="#fff"/>`);
  plot.querySelector("title").textContent = plot.ariaLabel;
  plot.querySelector("style").textContent = document.getElementById("plot-styles").textContent;
  return new XMLSerializer().serializeToString(plot);
}

function formatCsv(figure) {
  // A spreadsheet would take a name that opens with = or the like for a formula.
  const quoteField = (text) => `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const [headings, ...lines] = JSON.parse(figure.dataset.series);
  const rows = [headings.map(quoteField)];
  let x = "";
  for (const [name, ownX, ...others] of lines) {
    x = ownX || x;
    const columns = [x, ...others].map((column) => column.split(","));
    const getFields = (i) => headings.slice(1).map((_, k) => columns[k]?.[i] ?? "");
    if (others[0]) rows.push(...columns[1].map((_, i) => [quoteField(name), ...getFields(i)]));
  }
  return `\ufeff${rows.join("\r\n")}\r\n`;
}

function saveFigure(figure, kind) {
  const [write, type] = { svg: [formatSvg, "image/svg+xml"], csv: [formatCsv, "text/csv"] }[kind];
  const title = figure.querySelector("svg").ariaLabel;
  const link = document.createElement("a");
  link.download = `${title.match(/[\p{L}\d]+/gu)?.join("-").slice(0, 100) ?? "plot"}.${kind}`;
  link.href = URL.createObjectURL(new Blob([write(figure)], { type }));
  link.click();
}

addEventListener("click", ({ target }) => {
  if (target.matches(".copyable button")) copyText(target);
  if (target.matches(".save button")) saveFigure(target.closest("figure"), target.value);
});
