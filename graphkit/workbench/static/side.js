// The side panel, which opens when it is needed, and its tabs in the toolbar. Only the tab on show is kept up to date.

import { button, icon, iconButton } from "../../display/static/controls.js";
import { div, fill, h, setAttributes, span } from "../../display/static/dom.js";
import { FindingsPanel } from "./findings.js";
import { HistoryPanel } from "./history.js";
import { heading, Panel, plural, Tabs } from "./parts.js";
import { PassesPanel } from "./passes.js";
import { RunPanel } from "./run.js";
import { NodePanel } from "./tools.js";

const ICONS = /** @type {const} */ ({ Node: "node", Run: "play", Passes: "passes", History: "history" });
/** A narrower workbench has no room for two diagrams beside the panel. */
const WIDE_PIXELS = 1000;

export class SidePanel extends Panel {
  /** The tab on show, or "" while the panel is closed. */
  #current = "";
  /** What to go back to when the selection, or the comparison, that changed the tab has ended. */
  #behind = /** @type {{ selection?: string, pair?: string }} */ ({});
  #last = { opening: -1, errors: 0, paired: false };
  #widthAtOpening = /** @type {number | null} */ (0);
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
  #health = span("gkw-health");
  #labels = Object.entries(ICONS).map(([name, symbol]) => ({ name, label: [icon(symbol), span("", name)] }));
  tabs = new Tabs("Side panel", [{ name: "Findings", label: this.#health }, ...this.#labels], (name) =>
    this.open(name === this.#current ? "" : name),
  );
  #title = heading("");
  #closer = iconButton("close", "Close the panel", () => this.close());
  /** Where an error goes. It shows over the diagram while the panel is closed. */
  alertHost = div("gkw-alerts");
  #body = h("div", { class: "gkw-side-body", role: "tabpanel" });
  el = h("aside", { class: "gkw-side" }, h("header", {}, this.#title, this.#closer), this.alertHost, this.#body);

  constructor(/** @type {Panel["bench"]} */ bench) {
    super(bench);
    for (const [name, tab] of this.tabs.buttons) setAttributes(tab, { title: name, "aria-label": name });
  }

  /** What it took from the diagram, if it opened with the model. */
  get widthAtOpening() {
    if (this.el.isConnected) this.#widthAtOpening ??= this.bench.isCramped ? 0 : this.el.offsetWidth || null;
    return this.#widthAtOpening ?? 0;
  }

  linkTo(/** @type {string} */ name) {
    return button(name, () => this.open(name), { kind: "link", "aria-label": `Go to the ${name} panel` });
  }

  open(/** @type {string} */ name) {
    this.#behind = {};
    if (name && this.bench.isCramped) this.bench.drawer.close();
    this.#show(name);
  }

  close() {
    this.open("");
  }

  /** Shows the selection's details for as long as there is a selection. */
  inspect() {
    if (this.#current === "Node") return;
    const behind = { ...this.#behind, selection: this.#current };
    this.open("Node");
    this.#behind = behind;
  }

  update(/** @type {Summary} */ summary) {
    const { model, findings, opening, position, comparing, preview } = summary;
    const [last, errors, paired] = [this.#last, findings.counts.error, comparing || Boolean(preview)];
    this.#last = { opening, errors, paired };
    this.#showHealth(findings.counts);
    this.tabs.count("History", position);
    const hasAdvice = errors > 0 || model.foreign || findings.kinds.some(({ fix }) => fix?.safe);
    if (opening !== last.opening) {
      this.#widthAtOpening = hasAdvice ? null : 0;
      return this.open(hasAdvice ? "Findings" : "");
    }
    if (paired && !last.paired && this.bench.el.clientWidth < WIDE_PIXELS) {
      [this.#behind, this.#current] = [{ pair: this.#behind.selection ?? this.#current }, ""];
    } else if (!paired && last.paired) this.#goBack("pair");
    this.#show(this.#current || (errors > last.errors ? "Findings" : ""));
  }

  /** @param {boolean} unasked no click here made the selection: Python did */
  showSelection(unasked) {
    const { selection } = this.bench;
    this.#findings.markSelected();
    this.#node.show(selection);
    if (selection && unasked && !this.#current) this.inspect();
    if (!selection) this.#goBack("selection");
    if (!selection || this.#current === "Run") this.#show(this.#current);
  }

  #goBack(/** @type {"selection" | "pair"} */ cause) {
    this.#current = this.#behind[cause] ?? this.#current;
    delete this.#behind[cause];
    delete this.#behind.selection;
  }

  #show(/** @type {string} */ name) {
    const panel = this.#panels[name];
    this.#current = this.#title.textContent = this.#body.ariaLabel = name;
    this.el.classList.toggle("gkw-closed", !panel);
    this.tabs.mark(name);
    if (panel?.el.parentElement !== this.#body) fill(this.#body, panel?.el).scrollTop = 0;
    panel?.update(this.bench.summary);
  }

  #showHealth(/** @type {Summary["findings"]["counts"]} */ { error, warning }) {
    const [verdict, tone] = error ? [plural(error, "error"), /** @type {const} */ ("error")] : ["No errors", null];
    const title = `Findings: ${verdict}${warning ? `, ${plural(warning, "warning")}` : ""}`;
    fill(this.#health, icon(tone ?? (warning ? "warning" : "ok")), span("", verdict));
    setAttributes(this.tabs.el.children[0], { title, "aria-label": title, "data-broken": error > 0 });
    this.tabs.count("Findings", error || warning, tone ?? "warning");
  }
}
