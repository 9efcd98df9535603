// Every pass, the user's own too, with its options.

class PassesPanel {
  // What was typed into options outlives the list, which is fetched anew after each step.
  #typed = new Map();

  constructor(bench) {
    this.bench = bench;
    this.filter = textField({ placeholder: "Filter passes", "aria-label": "Filter passes", oninput: () => this.#narrow() });
    this.list = h("div", {});
    this.el = h("div", { class: "gkw-passes" }, h("div", { class: "gkw-pass-filter" }, this.filter), this.list);
  }

  async update({ model }) {
    const passes = await this.bench.look("passes");
    if (!passes) return;
    const notice = model.foreign && hint(`Passes work on ONNX operators. Convert this ${model.foreign} graph first.`);
    fill(this.list, notice, ...passes.map((pass) => this.#entry(pass, Boolean(model.foreign))));
    this.#narrow();
  }

  #entry({ name, summary, safe, own, findings, options }, disabled) {
    const typed = this.#typed.get(name) ?? {};
    this.#typed.set(name, typed);
    const fields = options.map((option) => {
      const field = textField({
        value: typed[option.name] ?? "",
        placeholder: option.default ?? "required",
        required: option.default === null,
        oninput: () => (typed[option.name] = field.value),
      });
      return labelled(option.name, field);
    });
    const tag = (text, title, tone = "") => h("span", { class: "gkw-badge", title, "data-tone": tone }, text);
    const preview = () => entry.reportValidity() && this.bench.apply(name, typed, true);
    const entry = form(
      () => this.bench.apply(name, typed),
      h("code", {}, name),
      hint(summary),
      ...fields,
      row(
        findings > 0 && tag(plural(findings, "finding"), "Findings offer this pass", "accent"),
        own ? tag("yours", "Registered in this kernel") : !safe && tag("opt-in", "Fix all never runs it"),
        spacer(),
        button("Preview", preview, { kind: "quiet", disabled, "aria-label": `Preview ${name}` }),
        h("button", { type: "submit", class: "gkw-button", disabled, "aria-label": `Apply ${name}` }, "Apply"),
      ),
    );
    entry.dataset.words = `${name} ${summary}`.toLowerCase();
    return entry;
  }

  #narrow() {
    const words = this.filter.value.toLowerCase().split(/\s+/);
    for (const entry of this.list.querySelectorAll("form")) {
      entry.hidden = !words.every((word) => entry.dataset.words.includes(word));
    }
  }
}
