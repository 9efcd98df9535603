// Where a value's dtype or one of its sizes comes from.

import { dropdown, setOptions } from "../../display/static/controls.js";
import { div, fill, h } from "../../display/static/dom.js";
import { code, hint, Panel, plural, row } from "./parts.js";

export class Explanation extends Panel {
  /** Whether the selection is about to move to one of the steps. */
  visiting = false;
  #chain = h("ol", { class: "gkw-chain" });
  #ask = async () => {};

  update() {
    if (this.#chain.isConnected) this.#ask();
  }

  open(/** @type {Port[]} */ outputs) {
    this.#ask = async () => {
      const args = { item: which.value, axis: aspect.value === "dtype" ? null : +aspect.value };
      const { steps = [], omitted = 0 } = (await this.bench.look("explain", args)) ?? {};
      const items = steps.map((step) => h("li", {}, this.#cause(step)));
      if (omitted) items.splice(items.length / 2, 0, h("li", {}, hint(`${plural(omitted, "step")} more`)));
      fill(this.#chain, items);
    };
    const pick = () => {
      const axes = Array.from({ length: outputs[which.selectedIndex].rank }, (_, axis) => `axis ${axis}`);
      setOptions(aspect, [["dtype", "dtype"], ...axes.entries()]);
      this.#ask();
    };
    const [aspect, which] = [dropdown("What to explain", [], this.#ask), valueChoice(outputs, pick)];
    fill(this.#chain);
    pick();
    return div("gkw-form", row(aspect, "of", which), this.#chain);
  }

  #cause(/** @type {Cause} */ { item, value, type, reason }) {
    const onclick = () => {
      this.visiting = true;
      if (item) this.bench.reveal(item);
    };
    const attributes = { type: "button", class: "gkw-finding", disabled: !item, onclick };
    return h("button", attributes, code(`${value}: ${type}`), h("span", {}, reason));
  }
}

/** @param {Port[]} ports @param {() => void} [onChoose] */
export function valueChoice(ports, onChoose) {
  const options = /** @type {[Id, string][]} */ (ports.map(({ id, name }) => [id, name]));
  return dropdown("Value", options, onChoose);
}
