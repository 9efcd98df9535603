// Measures how high a view may be and still show whole in the notebook, whose pane may be any part of the window.

const SLACK = 20;
const LEAST = 380;

/** Keeps the style `--gk-room` of `el` up to date, until the result is destroyed. */
export function watchRoom(/** @type {HTMLElement} */ el) {
  let pane = /** @type {Element | null} */ (null);
  // A view is made before it is put in the notebook, and first has a size when it gets there.
  const observer = new ResizeObserver(() => requestAnimationFrame(measure));
  function measure() {
    const found = el.closest(".jp-WindowedPanel-outer");
    if (found && found !== pane) observer.observe((pane = found));
    if (found?.clientHeight) el.style.setProperty("--gk-room", `${Math.max(LEAST, found.clientHeight - SLACK)}px`);
  }
  observer.observe(el);
  return { destroy: () => observer.disconnect() };
}
