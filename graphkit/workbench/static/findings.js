// What is wrong with the model, each kind with its repair, and what to do next.

class FindingsPanel {
  constructor(bench) {
    this.bench = bench;
    this.el = h("div", { class: "gkw-findings" });
    this.overview = new Overview(bench);
  }

  update({ model, findings, baseline, steps, position, verification }) {
    const untouched = !baseline.exists && !findings.counts.error;
    fill(
      this.el,
      this.#verdict(findings),
      model.foreign && !model.untyped && this.#conversion(model.foreign, "primary"),
      ...findings.kinds.map((kind, index) => this.#kind(kind, index)),
      model.foreign && model.untyped > 0 && this.#conversion(model.foreign, ""),
      steps[position].changes.length > 0 && this.#lastStep(steps[position]),
      !model.foreign && this.#checks(findings, baseline, verification),
      untouched && this.overview.el,
    );
    if (untouched) this.overview.load();
    this.select(this.selected);
  }

  select(item) {
    this.selected = item;
    for (const finding of this.el.querySelectorAll(".gkw-finding")) {
      finding.setAttribute("aria-current", String(finding.dataset.item === item));
    }
  }

  #verdict({ counts, kinds }) {
    const others = ["warning", "note"].filter((key) => counts[key]).map((key) => plural(counts[key], key));
    const repairable = kinds.some((kind) => kind.fix?.safe);
    return h(
      "div",
      { class: "gkw-verdict" },
      icon(counts.error ? "error" : "ok"),
      h(
        "div",
        {},
        h("strong", {}, counts.error ? plural(counts.error, "error") : "No errors"),
        h("small", {}, others.join(", ")),
      ),
      repairable && this.#repairButtons(null, "Fix all", "Apply every safe repair", "primary"),
    );
  }

  #repairButtons(name, label, title, kind) {
    return row(
      button("Preview", () => this.bench.apply(name, {}, true), {
        kind: "quiet",
        "aria-label": `Preview ${name ?? "all fixes"}`,
      }),
      button(label, () => this.bench.apply(name), {
        kind,
        title,
        "aria-label": name ? `${label} with ${name}` : label,
      }),
    );
  }

  #conversion(dialect, kind) {
    return h(
      "section",
      { class: "gkw-card gkw-prompt" },
      h("strong", {}, `A ${dialect} graph`),
      hint("As ONNX it runs in onnxruntime, and takes every pass."),
      button("Convert to ONNX", () => this.bench.lower(), { kind }),
    );
  }

  #kind({ code, severity, count, fix, findings, asks_for_types }, index) {
    const list = h("ul", {}, ...findings.map((finding) => this.#finding(finding)));
    const more = button("", () => showMore(), { kind: "link" });
    const updateMore = () => {
      more.hidden = list.children.length >= count;
      more.textContent = `${numeral(count - list.children.length)} more`;
    };
    const showMore = latestOnly(async () => {
      const next = await this.bench.look("findings", { kind: index, start: list.children.length });
      list.append(...(next ?? []).map((finding) => this.#finding(finding)));
      updateMore();
    });
    updateMore();
    const pass = fix && h("code", { title: `${fix.name}: ${fix.summary}` }, fix.name);
    return h(
      "section",
      { class: "gkw-card gkw-kind", "data-severity": severity, "aria-label": `${severity}: ${code}` },
      h(
        "header",
        {},
        icon(severity),
        h("strong", {}, code),
        count > 1 && h("span", { class: "gkw-badge" }, numeral(count)),
      ),
      list,
      more,
      fix && !fix.safe && hint("Fix all leaves this one to you. ", fix.summary),
      fix && h("footer", {}, pass, this.#repairButtons(fix.name, "Fix", fix.summary, "")),
      asks_for_types &&
        h(
          "footer",
          {},
          button("Set input types", () => this.bench.drawer.open("inputs", { focus: true })),
        ),
    );
  }

  #finding({ message, item }) {
    if (!item) return h("li", {}, h("p", { class: "gkw-finding" }, message));
    const attributes = { type: "button", class: "gkw-finding", "data-item": item, title: "Show in the diagram" };
    return h("li", {}, h("button", { ...attributes, onclick: () => this.bench.reveal(item) }, message));
  }

  #lastStep(step) {
    return h("section", { class: "gkw-card gkw-last-step" }, h("strong", {}, `Done: ${step.label}`), changeList(step));
  }

  #checks({ tried }, baseline, verification) {
    const outcome = tried ? `onnxruntime added ${plural(tried, "finding")}.` : "onnxruntime found nothing more.";
    return h(
      "section",
      { class: "gkw-checks" },
      row(
        button("Try in onnxruntime", () => this.bench.run("try_in_runtime", {}, "Trying in onnxruntime"), {
          symbol: "play",
        }),
        baseline.exists && button("Verify outputs", () => this.bench.verify()),
      ),
      tried !== null && hint(outcome),
      verification?.warning ? hint(h("strong", {}, verification.warning)) : null,
      verification && hint(`Outputs against ${baseline.label}: `, statusPill(verification.status)),
      verification?.caveats.length ? hint(verification.caveats.join(" ")) : null,
    );
  }
}
