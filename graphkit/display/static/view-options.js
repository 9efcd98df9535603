// The toolbar that sets how a diagram is drawn, in a cell and in the workbench.

import { dropdown, icon, iconButton, inlineLabel, setOptions } from "./controls.js";
import { div, h, span } from "./dom.js";

export function viewOptions(/** @type {OnAction} */ onAction) {
  const coloring = dropdown("Colour by", [], (value) => onAction({ type: "color_by", value }));
  const onchange = () => onAction({ type: "hide_shapes", value: hide.checked });
  const hide = h("input", { type: "checkbox", "aria-label": "Hide shape arithmetic", onchange });
  /** @type {(symbol: "unfold" | "reset", label: string, type: string) => HTMLElement} */
  const command = (symbol, label, type) => iconButton(symbol, label, () => onAction({ type }), label, span("", label));
  const hiding = inlineLabel(hide, icon("hidden"), span("", "Hide shape arithmetic"));
  hiding.title = "Hide the nodes that only compute shapes";
  const commands = [command("unfold", "Unfold all", "unfold_all"), command("reset", "Reset the view", "reset")];
  return {
    el: div("gk-view-options", inlineLabel(span("gk-wide-only", "Colour"), coloring), hiding, commands),
    show(/** @type {Scene} */ { colorings, view }) {
      /** @type {import("./controls.js").Options} */
      const options = colorings.map(({ name, label }) => [name, label]);
      setOptions(coloring, options, view.color_by);
      hide.checked = view.hide_shapes;
    },
  };
}
