// Every pass, the user's own too, with its options.

const PASS_SECTIONS = [
  ["Offered by findings", (pass) => pass.findings > 0],
  ["Your own", (pass) => pass.own],
  ["On request only", (pass) => !pass.safe],
  ["Repairs that no finding calls for", () => true],
];

class PassesPanel {
  // What was typed into options outlives the list, which is fetched anew after each step.
  #typed = new Map();

  constructor(bench) {
    this.bench = bench;
    this.filter = textField({
      placeholder: "Filter passes",
      "aria-label": "Filter passes",
      oninput: () => this.#narrow(),
    });
    this.list = h("div", {});
    this.el = h("div", { class: "gkw-passes" }, h("div", { class: "gkw-pass-filter" }, this.filter), this.list);
  }

  async update({ model }) {
    const passes = await this.bench.look("passes");
    if (!passes) return;
    const notice = model.foreign && hint(`Passes work on ONNX operators. Convert this ${model.foreign} graph first.`);
    const sections = PASS_SECTIONS.map(([title]) => h("section", {}, heading(title)));
    for (const pass of passes) {
      sections[PASS_SECTIONS.findIndex(([, takes]) => takes(pass))].append(this.#entry(pass, Boolean(model.foreign)));
    }
    fill(this.list, notice, ...sections);
    this.#narrow();
  }

  #entry({ name, summary, findings, options }, disabled) {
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
    const preview = () => entry.reportValidity() && this.bench.apply(name, typed, true);
    const entry = form(
      () => this.bench.apply(name, typed),
      h("code", {}, name),
      hint(summary),
      ...fields,
      row(
        findings > 0 && h("span", { class: "gkw-badge", "data-tone": "accent" }, plural(findings, "finding")),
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
