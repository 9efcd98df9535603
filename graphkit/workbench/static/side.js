// The side panel. Only the tab on show is kept up to date.

import { button } from "../../display/static/controls.js";
import { fill, h } from "../../display/static/dom.js";
import { FindingsPanel } from "./findings.js";
import { HistoryPanel } from "./history.js";
import { Panel, Tabs } from "./parts.js";
import { PassesPanel } from "./passes.js";
import { RunPanel } from "./run.js";
import { NodePanel } from "./tools.js";

export class SidePanel extends Panel {
  #current = "Findings";
  #findings = new FindingsPanel(this.bench);
  #node = new NodePanel(this.bench);
  /** @type {ByKey<{ el: HTMLElement, update(summary: Summary): void }>} */
  #panels = {
    Findings: this.#findings,
    Node: this.#node,
    Run: new RunPanel(this.bench),
    Passes: new PassesPanel(this.bench),
    History: new HistoryPanel(this.bench),
  };
  #labels = Object.keys(this.#panels).map((name) => ({ name, label: name }));
  #tabs = new Tabs("Side panel", this.#labels, (name) => this.open(name));
  #alertHost = h("div");
  #body = h("div", { class: "gkw-side-body", role: "tabpanel" });
  el = h("aside", { class: "gkw-side" }, this.#tabs.el, this.#alertHost, this.#body);

  toggle() {
    this.el.hidden = !this.el.hidden;
  }

  /** Where an error goes; the panel comes out for it. */
  alertPlace() {
    this.el.hidden = false;
    return this.#alertHost;
  }

  linkTo(/** @type {string} */ name) {
    const show = () => {
      this.el.hidden = false;
      this.open(name);
    };
    return button(name, show, { kind: "link", "aria-label": `Go to the ${name} panel` });
  }

  open(/** @type {string} */ name) {
    const panel = this.#panels[name];
    if (panel.el.parentElement !== this.#body) fill(this.#body, panel.el).scrollTop = 0;
    this.#current = this.#body.ariaLabel = name;
    this.#tabs.mark(name);
    panel.update(this.bench.summary);
  }

  update(/** @type {Summary} */ { findings: { counts }, position }) {
    this.#tabs.count("Findings", counts.error || counts.warning, counts.error ? "error" : "warning");
    this.#tabs.count("History", position);
    this.open(this.#current);
  }

  showSelection() {
    this.#findings.markSelected();
    this.#node.show(this.bench.selection);
    if (this.#current === "Run") this.open("Run");
  }
}
