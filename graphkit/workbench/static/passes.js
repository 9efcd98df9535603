// Every pass, the user's own too, with its options.

import { button } from "../../display/static/controls.js";
import { all, div, fill, h, setAttributes } from "../../display/static/dom.js";
import { badge, code, form, heading, hint, labelled, Panel, plural, row, spacer, textField } from "./parts.js";

const SECTIONS = ["Offered by findings", "Your own", "On request only", "Repairs that no finding calls for"];
const sectionOf = (/** @type {Pass} */ { findings, own, safe }) => [findings > 0, own, !safe, true].indexOf(true);

export class PassesPanel extends Panel {
  // What was typed into options outlives the list, which is fetched anew after each step.
  #typed = /** @type {ByKey<ByKey<string>>} */ (Object.create(null));
  #filter = textField({ placeholder: "Filter passes", "aria-label": "Filter passes", oninput: () => this.#narrow() });
  #list = h("div");
  el = div("gkw-passes", div("gkw-pass-filter", this.#filter), this.#list);

  async update(/** @type {Summary} */ { model: { foreign } }) {
    const passes = await this.bench.look("passes", {});
    if (!passes) return;
    const notice = foreign && hint(`Passes work on ONNX operators. Convert this ${foreign} graph first.`);
    const sections = SECTIONS.map((title) => h("section", {}, heading(title)));
    for (const pass of passes) sections[sectionOf(pass)].append(this.#entry(pass, Boolean(foreign)));
    fill(this.#list, notice, sections);
    this.#narrow();
  }

  /** @param {Pass} pass @param {boolean} disabled */
  #entry({ name, summary, findings, options, fed }, disabled) {
    const typed = (this.#typed[name] ??= {});
    const fields = options.map(({ name: option, default: preset }) => {
      const field = textField({ value: typed[option], placeholder: preset ?? "required", required: preset === null });
      field.oninput = () => (typed[option] = field.value);
      return labelled(option, field);
    });
    const preview = () => void (entry.reportValidity() && this.bench.apply(name, typed, true, fed));
    const footer = row(
      findings > 0 && badge(plural(findings, "finding"), "accent"),
      spacer(),
      button("Preview", preview, { kind: "quiet", disabled, "aria-label": `Preview ${name}` }),
      button("Apply", null, { disabled, "aria-label": `Apply ${name}` }),
    );
    const inputs = fed && hint("It runs the model on the inputs under", this.bench.side.linkTo("Run"));
    const apply = () => this.bench.apply(name, typed, false, fed);
    const entry = form(apply, code(name), hint(summary), inputs, fields, footer);
    return setAttributes(entry, { "data-words": `${name} ${summary}`.toLowerCase() });
  }

  #narrow() {
    const words = this.#filter.value.toLowerCase().split(/\s+/);
    for (const entry of all(this.#list, "form")) {
      setAttributes(entry, { hidden: !words.every((word) => entry.dataset.words?.includes(word)) });
    }
  }
}
