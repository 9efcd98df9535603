// What is wrong with the model, each kind with its repair, and what to do next.

import { latestOnly } from "../../display/static/channel.js";
import { button, icon, numeral } from "../../display/static/controls.js";
import { all, div, fill, h, setAttributes } from "../../display/static/dom.js";
import { Overview } from "./overview.js";
import { badge, changeList, hint, Panel, plural, row, strong, verdictLines } from "./parts.js";

export class FindingsPanel extends Panel {
  #overview = new Overview(this.bench);
  el = div("gkw-findings");

  update(/** @type {Summary} */ summary) {
    const { model, findings, baseline, steps, position } = summary;
    const [untouched, step] = [!baseline.exists && !findings.counts.error, steps[position]];
    fill(
      this.el,
      this.#verdict(findings),
      model.foreign && !model.untyped && this.#conversion(model),
      findings.kinds.map((kind, index) => this.#kind(kind, index)),
      model.foreign && model.untyped > 0 && this.#conversion(model),
      step.changes.length > 0 && div("gkw-card gkw-last-step", strong(`Done: ${step.label}`), changeList(step)),
      !model.foreign && this.#checks(summary),
      untouched && this.#overview.el,
    );
    if (untouched) this.#overview.load();
    this.markSelected();
  }

  markSelected() {
    const item = this.bench.selection?.details.id;
    for (const el of all(this.el, "[data-item]")) setAttributes(el, { "aria-current": el.dataset.item === item });
  }

  #verdict(/** @type {Summary["findings"]} */ { counts: { error, warning, note }, kinds }) {
    const others = [warning && plural(warning, "warning"), note && plural(note, "note")].filter(Boolean).join(", ");
    const counts = h("div", {}, strong(error ? plural(error, "error") : "No errors"), h("small", {}, others));
    const repairable = kinds.some((kind) => kind.fix?.safe);
    return div("gkw-verdict", icon(error ? "error" : "ok"), counts, repairable && this.#repairButtons(null));
  }

  /** With null, for every safe repair. */
  #repairButtons(/** @type {Repair | null} */ fix) {
    const name = fix?.name ?? null;
    const [apply, preview] = [() => this.bench.apply(name), () => this.bench.apply(name, {}, true)];
    return row(
      button("Preview", preview, { kind: "quiet", "aria-label": `Preview ${name ?? "all fixes"}` }),
      fix && button("Fix", apply, { title: fix.summary, "aria-label": `Fix with ${name}` }),
      !fix && button("Fix all", apply, { kind: "primary", title: "Apply every safe repair" }),
    );
  }

  #conversion(/** @type {Summary["model"]} */ { foreign, untyped }) {
    const convert = () => this.bench.run("lower", {}, "Converting");
    const text = [strong(`A ${foreign} graph`), hint("As ONNX it runs in onnxruntime, and takes every pass.")];
    return div(
      "gkw-card gkw-prompt",
      text,
      button("Convert to ONNX", convert, { kind: untyped ? "plain" : "primary" }),
    );
  }

  /** @param {FindingKind} kind @param {number} index */
  #kind({ code, severity, count, fix, findings, asks_for_types }, index) {
    const pass = fix && h("code", { title: `${fix.name}: ${fix.summary}` }, fix.name);
    const setTypes = () => this.bench.drawer.openKind("inputs", { focus: true });
    return h(
      "section",
      { class: "gkw-card gkw-kind", "data-severity": severity, "aria-label": `${severity}: ${code}` },
      h("header", {}, icon(severity), strong(code), count > 1 && badge(numeral(count))),
      this.#list(findings, count, index),
      fix && !fix.safe && hint("Fix all leaves this one to you. ", fix.summary),
      fix && h("footer", {}, pass, this.#repairButtons(fix)),
      asks_for_types && h("footer", {}, button("Set input types", setTypes)),
    );
  }

  /** @param {Finding[]} first @param {number} count @param {number} kind */
  #list(first, count, kind) {
    const list = h("ul");
    const fetchMore = async () => add(await this.bench.look("findings", { kind, start: list.children.length }));
    const more = button("", latestOnly(fetchMore), { kind: "link" });
    const add = (findings = /** @type {Finding[]} */ ([])) => {
      list.append(...findings.map((finding) => h("li", {}, this.#finding(finding))));
      fill(more, `${numeral(count - list.children.length)} more`).hidden = list.children.length >= count;
    };
    add(first);
    return [list, more];
  }

  #finding(/** @type {Finding} */ { message, item }) {
    if (!item) return h("p", { class: "gkw-finding" }, message);
    const attributes = { type: "button", class: "gkw-finding", "data-item": item, title: "Show in the diagram" };
    return h("button", { ...attributes, onclick: () => this.bench.reveal(item) }, message);
  }

  #checks(/** @type {Summary} */ { findings: { trial }, baseline, verification }) {
    const tryIt = () => this.bench.start("try_in_runtime", {}, "Trying in onnxruntime");
    const verify = baseline.exists && button("Verify outputs", () => this.bench.drawer.verify());
    return div(
      "gkw-checks",
      row(button("Try in onnxruntime", tryIt, { symbol: "play" }), verify),
      trial && h("p", { class: "gk-hint gkw-trial", "data-tone": trial.tone }, trial.message),
      verification && verdictLines(verification, `Outputs against ${baseline.label}: `),
    );
  }
}
