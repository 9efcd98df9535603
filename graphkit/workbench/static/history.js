// The steps taken and undone. A click goes to the model as it was after that step.

import { fill, h } from "../../display/static/dom.js";
import { changeList, Panel } from "./parts.js";

export class HistoryPanel extends Panel {
  el = h("ol", { class: "gkw-history" });

  update(/** @type {Summary} */ { steps, position }) {
    const entries = steps.map((step, index) => {
      const onclick = () => this.bench.run("go_to", { position: index }, "Going back");
      const state = index === position ? "current" : index < position ? "done" : "undone";
      const link = h("button", { type: "button", onclick, "aria-current": index === position && "step" }, step.label);
      return h("li", { "data-state": state }, link, changeList(step));
    });
    fill(this.el, entries);
  }
}
