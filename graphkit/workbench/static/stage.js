// The canvas, or two of them when comparing, with the controls that choose what is drawn.

import { Canvas } from "../../display/static/canvas.js";
import { canvasFor, ComparisonCanvas } from "../../display/static/comparison.js";
import { button, dropdown, setOptions } from "../../display/static/controls.js";
import { div, fill, h, span } from "../../display/static/dom.js";
import { viewOptions } from "../../display/static/view-options.js";
import { badge, Panel, plural, row, spacer, strong, Tabs } from "./parts.js";

const MODES = [
  { name: "single", label: "Graph" },
  { name: "pair", label: "Before / after" },
];

const SWAPPING = 'Work on the other model, and make this one "before"';

export class Stage extends Panel {
  /** @type {Map<Picture["paired"], { subject: number, canvas: ReturnType<typeof canvasFor> }>} */
  #canvases = new Map();
  canvas = /** @type {ReturnType<typeof canvasFor> | null} */ (null);
  #modes = new Tabs("Diagram", MODES, (mode) => this.#compare(mode === "pair"), "gkw-segments");
  #graphs = dropdown("Graph to show", [], (index) => this.bench.run("choose_graph", { index: +index }, "Opening"));
  #view = viewOptions((action) => this.bench.act(action));
  #caption = span("gkw-caption");
  #swap = button("Swap", () => this.bench.run("swap", {}, "Swapping"), { symbol: "swap", title: SWAPPING });
  #bar = div("gkw-stage-bar", this.#caption, this.#swap, spacer(), this.#graphs, this.#modes.el);
  #previewed = div("gkw-row gkw-previewed");
  #previewBar = div(
    "gkw-stage-bar gkw-preview-bar",
    this.#previewed,
    row(
      button("Verify", () => this.bench.drawer.verify(), { kind: "quiet", "aria-label": "Verify the preview" }),
      button("Cancel", () => this.bench.run("end_preview", { accept: false })),
      button("Apply", () => this.bench.run("end_preview", { accept: true }, "Applying"), { kind: "primary" }),
    ),
  );
  #host = div("gkw-canvases", this.bench.status.notice);
  el = div("gkw-stage", this.#bar, this.#previewBar, this.#host);

  #compare(/** @type {boolean} */ shown) {
    this.bench.run("show_comparison", { shown }, "Drawing");
  }

  update(/** @type {Summary} */ { model: { graph, graphs }, comparing, preview, baseline }) {
    this.#modes.mark(comparing ? "pair" : "single");
    this.#modes.el.hidden = !baseline.exists && !comparing;
    this.#caption.textContent = this.#caption.title = comparing ? `Before is ${baseline.label}` : "";
    this.#swap.hidden = !comparing || baseline.choice !== "other";
    const names = Array.from({ length: graphs }, (_, index) => `Graph ${index + 1} of ${graphs}`);
    setOptions(this.#graphs, [...names.entries()], graph);
    this.#graphs.hidden = graphs < 2 || comparing;
    this.#bar.classList.toggle("gkw-floating", !comparing);
    this.#bar.hidden = Boolean(preview || (this.#modes.el.hidden && this.#graphs.hidden));
    this.#previewBar.hidden = !preview;
    this.#nameSides();
    if (!preview) return;
    fill(
      this.#previewed,
      strong("Preview"),
      h("span", { class: "gkw-caption", title: preview.changes.join("\n") }, preview.label),
      preview.errors ? badge(`leaves ${plural(preview.errors, "error")}`, "error") : badge("leaves no errors", "good"),
    );
  }

  /** A canvas lasts as long as its `subject`, and so keeps its position; another model starts afresh.
   * @param {Picture} picture @param {object} markups */
  show({ paired, subject, scene }, markups) {
    const kept = this.#canvases.get(paired);
    this.canvas = kept?.subject === subject ? kept.canvas : canvasFor(scene, (action) => this.bench.act(action));
    if (this.canvas !== kept?.canvas) {
      kept?.canvas.destroy();
      this.#host.append(this.canvas.el);
      this.#canvases.set(paired, { subject, canvas: this.canvas });
    }
    for (const { canvas } of this.#canvases.values()) canvas.el.hidden = canvas !== this.canvas;
    if (!scene.mode) this.#view.show(scene);
    if (this.canvas instanceof Canvas && !this.canvas.el.contains(this.#view.el))
      this.canvas.tools.prepend(this.#view.el);
    this.#nameSides();
    this.bench.reporter.follow(scene, this.canvas !== kept?.canvas);
    const sides = /** @type {[Side, string][]} */ (Object.entries(markups));
    const parts = scene.mode ? sides.map(([side, markup]) => [side, { ...scene[side], markup }]) : sides;
    this.canvas.show({ ...scene, ...Object.fromEntries(parts) });
  }

  #nameSides() {
    const { baseline, preview } = this.bench.summary;
    if (!(this.canvas instanceof ComparisonCanvas)) return;
    this.canvas.name(
      preview ? { before: "now", after: "if applied" } : { before: baseline.label, after: baseline.after },
    );
  }

  destroy() {
    for (const { canvas } of this.#canvases.values()) canvas.destroy();
  }
}
