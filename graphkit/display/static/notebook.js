// How a live view gets on with the notebook around it.

/** Tells the static output's styles that the widget has taken its place, and keeps the notebook's shortcuts and
 * formula typesetting out. @param {HTMLElement} el @param {WidgetModel} model */
export function markLive(el, model) {
  el.classList.add("gk-root", "gk-live", "tex2jax_ignore", "mathjax_ignore");
  el.classList.add(`gk-live-${model.get("layout")?.model_id ?? ""}`);
  el.setAttribute("data-lm-suppress-shortcuts", "true");
  el.addEventListener("keydown", (event) => onNotebookKey(el, event), { capture: true });
}

/** The shortcuts that hands know too well to be switched off. @param {HTMLElement} el @param {KeyboardEvent} event */
function onNotebookKey(el, event) {
  const control = event.ctrlKey || event.metaKey;
  const saves = control && !event.altKey && event.key.toLowerCase() === "s";
  const runs = event.key === "Enter" && (control || event.shiftKey || event.altKey);
  if (!saves && !(runs && !(event.target instanceof HTMLTextAreaElement))) return;
  event.preventDefault();
  event.stopPropagation();
  if (saves) el.parentElement?.dispatchEvent(new KeyboardEvent(event.type, event));
  else if (!control && !el.contains(document.fullscreenElement)) moveOn(el.closest(".jp-Cell"));
}

/** To the next cell, without running this one again: that would discard the user's steps. */
function moveOn(/** @type {HTMLElement | null} */ cell) {
  if (!cell) return;
  cell.focus({ preventScroll: true });
  const addCell = cell.closest(".jp-Notebook")?.querySelector(".jp-Notebook-footer");
  if (!cell.nextElementSibling && addCell instanceof HTMLElement) return addCell.click();
  cell.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown", keyCode: 40, bubbles: true, cancelable: true }));
}
