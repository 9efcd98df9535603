// Converting to float16 on the Run panel's inputs, with the nodes and groups that the user keeps in float32.

import { button } from "../../display/static/controls.js";
import { div, fill, h } from "../../display/static/dom.js";
import { changeList, code, hint, Panel, row, spacer, strong } from "./parts.js";

const ABOUT = "Runs the model, keeps in float32 what would overflow or underflow, and checks the outputs.";
const MENDS = "This run overflows float16. Converting again keeps those regions in float32.";

export class Float16Card extends Panel {
  #kept = /** @type {Map<Id, string>} */ (new Map());
  #subject = "";
  el = h("section", { class: "gkw-card gkw-form gkw-half", "aria-label": "Float16" });

  update(/** @type {Summary} */ { model, opening, preview, steps, position, running: { overflows } }) {
    if (this.#subject !== `${opening} ${position}`) this.#kept.clear();
    this.#subject = `${opening} ${position}`;
    this.el.hidden = Boolean(model.foreign);
    const isOwn = (/** @type {Step} */ { label }) => label.startsWith("to_float16");
    if (preview) return void fill(this.el, strong(`Preview: ${preview.label}`), changeList(preview));
    const header = row(
      strong("Float16"),
      spacer(),
      button("Preview", () => this.#convert(true), { kind: "quiet", "aria-label": "Preview float16" }),
      button("Convert", () => this.#convert(false), {
        kind: overflows ? "primary" : "plain",
        "aria-label": "Convert to float16",
      }),
    );
    const about = isOwn(steps[position]) ? changeList(steps[position]) : hint(overflows ? MENDS : ABOUT);
    fill(this.el, header, about, this.#keeping());
  }

  #keeping() {
    const details = this.bench.selection?.details;
    const change = (/** @type {() => void} */ edit) => () => {
      edit();
      this.update(this.bench.summary);
    };
    const chips = [...this.#kept].map(([id, name]) => {
      const drop = change(() => this.#kept.delete(id));
      return button(code(name), drop, { symbol: "close", title: name, "aria-label": `Do not keep ${name}` });
    });
    const add = change(() => details && this.#kept.set(details.id, details.name || details.title));
    const disabled = !details || details.kind === "value";
    return div("gkw-cut", button("Keep the selection in float32", add, { kind: "link", disabled }), h("br"), chips);
  }

  #convert(/** @type {boolean} */ preview) {
    this.bench.start("to_float16", { keep: [...this.#kept.keys()], preview }, "Converting");
  }
}
