// The inputs to run on, the buttons that run and profile, and what came of it.

import { button, iconButton, inlineLabel } from "../../display/static/controls.js";
import { breakable, div, fill, h, setAttributes } from "../../display/static/dom.js";
import { Float16Card } from "./float16.js";
import { badge, code, form, hint, labelled, Panel, row, spacer, strong, textField } from "./parts.js";
import { upload } from "./transfer.js";

/** @type {(attributes: import("../../display/static/dom.js").Attributes) => HTMLInputElement} */
const wholeNumberField = (attributes) => h("input", { type: "number", class: "gk-field", min: 0, ...attributes });

export class RunPanel extends Panel {
  #shown = "";
  #layout = "";
  #sizeFields = /** @type {HTMLInputElement[]} */ ([]);
  #seed = wholeNumberField({ placeholder: "0" });
  #path = textField({ placeholder: "seeded, or an .npz", "aria-label": "Path of an .npz file" });
  #chooser = h("input", { type: "file", accept: ".npz,.npy", hidden: true, "aria-label": "Upload inputs" });
  #source = div("gkw-labelled");
  #seeded = div("gkw-run-sizes");
  #refusal = h("div", { class: "gkw-run-refusal", role: "status" });
  #optimize = h("input", { type: "checkbox" });
  #controls = h(
    "fieldset",
    { class: "gkw-form" },
    [this.#source, this.#seeded],
    row(
      button("Run", null, { kind: "primary", symbol: "play", title: "Run, and see every value" }),
      spacer(),
      setAttributes(inlineLabel(this.#optimize, "optimised"), { title: "Profile with the runtime's optimisations" }),
      button("Profile", () => this.#profile(), { title: "Measure each node's time, and the peak memory" }),
    ),
    this.#refusal,
  );
  #form = form(() => this.bench.start("run", {}, "Running"), this.#controls);
  #results = div("gkw-form");
  #half = new Float16Card(this.bench);
  el = div("gkw-run", this.#form, this.#results, this.#half.el, this.#chooser);

  constructor(/** @type {Panel["bench"]} */ bench) {
    super(bench);
    this.#seeded.onchange = () => this.#sendSeeding();
    this.#path.onchange = () => bench.run("feed_from", { path: this.#path.value });
    this.#chooser.onchange = () => this.#upload();
  }

  update(/** @type {Summary} */ summary) {
    const { feeding, cards, outdated } = summary.running;
    this.#controls.disabled = Boolean(summary.preview);
    if (JSON.stringify(feeding) !== this.#shown) this.#showFeeding(feeding);
    this.#shown = JSON.stringify(feeding);
    const idle = outdated ? "The model has changed since it last ran." : "Verify uses these inputs too.";
    const results = cards.map((card) => this.#card(card));
    fill(this.#results, results, !cards.length && !summary.preview && hint(idle));
    this.#half.update(summary);
  }

  /** Keeps the fields that it can, as the user may have gone on to the next one. */
  #showFeeding(/** @type {Feeding} */ { seed, sizes, path, held, refusal }) {
    fill(this.#refusal, refusal).hidden = !refusal;
    const layout = JSON.stringify(sizes.map(([name, , needs]) => [name, needs]));
    if (layout !== this.#layout) {
      this.#sizeFields = sizes.map(([name]) => wholeNumberField({ name, placeholder: "auto" }));
      const fields = sizes.map(([name, , needs], index) => [
        setAttributes(labelled(name, this.#sizeFields[index]), { title: name }),
        needs && h("small", {}, `needs ${needs}`),
      ]);
      fill(this.#seeded, fields, labelled("Seed", this.#seed));
    }
    this.#layout = layout;
    const fields = [this.#path, this.#seed, ...this.#sizeFields];
    for (const [index, value] of [path, seed || "", ...sizes.map(([, size]) => size)].entries()) {
      if (fields[index] !== document.activeElement) fields[index].value = `${value ?? ""}`;
    }
    this.#seeded.hidden = Boolean(path || held);
    if (!held && this.#path.parentElement) return;
    const drop = iconButton("close", "Go back to seeded inputs", () => this.bench.run("feed_from", { path: "" }));
    const choose = iconButton("upload", "Upload an .npz file", () => this.#chooser.click());
    fill(this.#source, h("span", {}, "Inputs"), held ? [code(held), spacer(), drop] : [this.#path, choose]);
  }

  #sendSeeding() {
    if (!this.#form.reportValidity()) return;
    const given = this.#sizeFields.filter(({ value }) => value !== "");
    const sizes = Object.fromEntries(given.map(({ name, value }) => [name, +value]));
    this.bench.run("feed_seeded", { seed: +this.#seed.value, sizes });
  }

  async #upload() {
    const files = [...(this.#chooser.files ?? [])];
    this.#chooser.value = "";
    if (!files.length) return;
    await this.bench.task("Uploading", async (progress) => {
      const ticket = await upload(this.bench.channel, files, progress);
      return this.bench.channel.request("feed_from", { ticket });
    });
  }

  #profile() {
    if (this.#form.reportValidity()) this.bench.start("profile", { optimize: this.#optimize.checked }, "Profiling");
  }

  #card(/** @type {RunCard} */ { title, lines, inputs, other_inputs }) {
    const entries = lines.map(({ message, item, tone }) => {
      const attributes = { class: "gkw-finding", "data-tone": tone };
      if (!item) return h("p", attributes, breakable(message));
      const onclick = () => this.bench.reveal(item, { inspect: tone === "error" });
      return h("button", { ...attributes, type: "button", title: "Show in the diagram", onclick }, breakable(message));
    });
    const source = h("span", { class: "gkw-caption", title: inputs }, inputs);
    const header = row(strong(title), source, spacer(), other_inputs && badge("earlier inputs", "warning"));
    return h("section", { class: "gkw-card gkw-run-result", "aria-label": `${title} result` }, header, entries);
  }
}
