// A canvas, and beside it the details of what is selected.

import { canvasFor, scenesOf } from "./comparison.js";
import { button } from "./controls.js";
import { showDetails } from "./details.js";
import { div, h } from "./dom.js";

/** @param {AnyScene} opening @param {OnAction} onAction @param {AskTensor} [ask] */
export function createViewer(opening, onAction, ask) {
  const canvas = canvasFor(opening, onAction);
  const content = div("gk-viewer-details");
  const close = () => onAction({ type: "select", id: null });
  const closer = button("✕", close, { kind: "quiet", "aria-label": "Close the details" });
  const panel = h("aside", { class: "gk-viewer-panel", hidden: true }, closer, content);
  const body = div("gk-viewer-body", canvas.el, panel);
  body.style.setProperty("--gk-wanted-height", `${heightFor(scenesOf(opening))}px`);
  function show(/** @type {ViewerState} */ { scene, details }) {
    canvas.show(scene);
    panel.hidden = !details;
    if (details) showDetails(content, details, onAction, ask);
  }
  return { el: div("gk-viewer", body), body, canvas, show };
}

function heightFor(/** @type {Scene[]} */ scenes) {
  const least = scenes.at(-1)?.markup.includes("gk-item gk-group") ? 720 : 340; // Unfolding needs room.
  return Math.max(least, ...scenes.map(({ height }) => height + 50 * scenes.length));
}
