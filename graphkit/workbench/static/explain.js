// Where a value's dtype or one of its sizes comes from: the answer, then the steps.

import { latestOnly } from "../../display/static/channel.js";
import { dropdown, numeral, setOptions } from "../../display/static/controls.js";
import { breakable, div, fill, h } from "../../display/static/dom.js";
import { hint, Panel, plural, row } from "./parts.js";

export class Explanation extends Panel {
  /** Whether the selection is about to move to one of the steps. */
  visiting = false;
  #shown = "";
  #aspect = dropdown("What to explain", [], () => this.#ask());
  #which = valueChoice([]);
  #answer = h("p", { class: "gkw-answer" });
  #chain = h("ol", { class: "gkw-chain" });

  #ask = latestOnly(async () => {
    const [item, aspect] = [this.#which.value, this.#aspect.value];
    const found = await this.bench.look("explain", { item, axis: aspect === "dtype" ? null : +aspect });
    if (item === this.#which.value && aspect === this.#aspect.value) this.#show(found ?? null);
  });

  /** Follows the model, since any step may change the answer. */
  update() {
    if (this.#chain.isConnected) this.#ask();
  }

  open(/** @type {Port[]} */ outputs) {
    this.#which = valueChoice(outputs, () => this.#ask());
    this.#offerAxes(outputs[0].rank, null);
    this.#shown = "";
    for (const el of [this.#answer, this.#chain]) fill(el);
    this.#ask();
    return div("gkw-form", row(this.#aspect, "of", this.#which), this.#answer, this.#chain);
  }

  /** @param {number} rank @param {number | null} chosen */
  #offerAxes(rank, chosen) {
    const axes = Array.from({ length: rank }, (_, axis) => `axis ${axis}`);
    setOptions(this.#aspect, [["dtype", "dtype"], ...axes.entries()], chosen ?? "dtype");
  }

  /** The same answer again leaves the folds as they are. */
  #show(/** @type {Explained | null} */ found) {
    if (JSON.stringify(found) === this.#shown) return;
    this.#shown = JSON.stringify(found);
    if (found) this.#offerAxes(found.rank, found.axis);
    fill(this.#answer, breakable(found?.answer ?? "This value is no longer in the model."));
    const parts = found?.parts.map((part) => h("li", {}, this.#part(part))) ?? [];
    fill(this.#chain, withGap(parts, found?.omitted ?? 0));
  }

  #part(/** @type {Explained["parts"][number]} */ { steps, count }) {
    if (count === 1) return this.#cause(steps[0]);
    const items = steps.map((step) => h("li", {}, this.#cause(step)));
    const summary = h("summary", {}, `${numeral(count)} steps hand it on unchanged`);
    return h("details", {}, summary, h("ol", {}, withGap(items, count - steps.length)));
  }

  #cause(/** @type {Cause} */ { item, value, type, reason }) {
    const onclick = () => {
      this.visiting = item !== this.bench.selection?.details.id;
      this.bench.reveal(item);
    };
    const attributes = { type: "button", class: "gkw-finding", onclick };
    return h("button", attributes, h("code", {}, breakable(`${value}: ${type}`)), h("span", {}, breakable(reason)));
  }
}

/** @param {HTMLElement[]} items @param {number} omitted */
function withGap(items, omitted) {
  if (omitted) items.splice(items.length / 2, 0, h("li", {}, hint(`${plural(omitted, "step")} more`)));
  return items;
}

/** @param {Port[]} ports @param {() => void} [onChoose] */
export function valueChoice(ports, onChoose) {
  const options = /** @type {[Id, string][]} */ (ports.map(({ id, name }) => [id, name]));
  return dropdown("Value", options, onChoose);
}
