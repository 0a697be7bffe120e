// The URL fragment opens a panel, through CSS. This traps the focus in it, and restores it on closing.
const getOpenPanel = () => document.querySelector(".panel:target");
let opener = null;
function updateFocus() {
  const panel = getOpenPanel();
  document.querySelector("main").inert = Boolean(panel);
  opener?.classList.toggle("open", Boolean(panel));
  // A quick Tab may have come before the event did.
  if (!panel?.contains(document.activeElement)) (panel ?? opener)?.focus({ preventScroll: true });
}
addEventListener("hashchange", updateFocus);
addEventListener("pageshow", updateFocus);

addEventListener("keydown", (event) => {
  const panel = getOpenPanel();
  if (event.key === "Escape") panel?.querySelector(".close").click();
  if (event.key !== "Tab" || !panel) return;
  const tabStops = [...panel.querySelectorAll("a, button, summary")].filter((element) => element.checkVisibility());
  const [from, to] = event.shiftKey ? [[panel, tabStops[0]], tabStops.at(-1)] : [[tabStops.at(-1)], tabStops[0]];
  if (from.includes(document.activeElement)) {
    event.preventDefault();
    to.focus();
  }
});

addEventListener("click", ({ target }) => {
  const link = target.closest("main a:not(nav a)");
  if (link) opener = link;
  else if (!target.closest(".panel")) getOpenPanel()?.querySelector(".close").click();
});
