// The side panel. Only the tab on show is kept up to date.

class SidePanel {
  #current = "findings";

  constructor(bench) {
    this.bench = bench;
    this.panels = {
      findings: new FindingsPanel(bench),
      node: new NodePanel(bench),
      passes: new PassesPanel(bench),
      history: new HistoryPanel(bench),
    };
    const labels = { findings: "Findings", node: "Node", passes: "Passes", history: "History" };
    this.tabs = new Tabs("Side panel", labels, (key) => this.open(key));
    this.alertHost = h("div", {});
    this.body = h("div", { class: "gkw-side-body", role: "tabpanel" });
    this.el = h("aside", { class: "gkw-side" }, this.tabs.el, this.alertHost, this.body);
  }

  toggle(shown = this.el.hidden) {
    this.el.hidden = !shown;
  }

  /** Where an error goes; the panel comes out for it. */
  alertPlace() {
    this.toggle(true);
    return this.alertHost;
  }

  open(key) {
    const panel = this.panels[key];
    if (panel.el.parentElement !== this.body) {
      fill(this.body, panel.el);
      this.body.scrollTop = 0;
    }
    this.#current = key;
    this.tabs.mark(key);
    this.body.setAttribute("aria-label", this.tabs.tabs.get(key).firstChild.textContent);
    panel.update?.(this.bench.summary);
  }

  update({ findings: { counts }, position }) {
    this.tabs.badge("findings", counts.error || counts.warning, counts.error ? "error" : "warning");
    this.tabs.badge("history", position);
    this.open(this.#current);
  }

  select(selection) {
    this.panels.findings.select(selection?.details.id);
    this.panels.node.show(selection);
  }
}
