// The canvas, or two of them when comparing, under a bar of view options.

import { canvasFor } from "../../display/static/comparison.js";
import { button, dropdown, iconButton, setOptions } from "../../display/static/controls.js";
import { div, fill, h, setAttributes, span } from "../../display/static/dom.js";
import { viewOptions } from "../../display/static/view-options.js";
import { badge, Panel, plural, row, spacer, strong, Tabs } from "./parts.js";

const MODES = [
  { name: "single", label: "Graph" },
  { name: "pair", label: "Before / after" },
];

export class Stage extends Panel {
  /** @type {Map<Picture["paired"], { subject: number, canvas: ReturnType<typeof canvasFor> }>} */
  #canvases = new Map();
  canvas = /** @type {ReturnType<typeof canvasFor> | null} */ (null);
  #modes = new Tabs("Diagram", MODES, (mode) => this.#compare(mode === "pair"), "gkw-segments");
  #graphs = dropdown("Graph to show", [], (index) => this.bench.run("choose_graph", { index: +index }, "Opening"));
  #view = viewOptions((action) => this.bench.act(action));
  #options = row(this.#graphs, this.#view.el);
  #caption = span("gkw-caption");
  #sideToggle = iconButton("panel", "Hide or show the side panel", () => this.bench.side.toggle());
  #bar = div("gkw-stage-bar", this.#modes.el, spacer(), this.#options, this.#caption, this.#sideToggle);
  #previewBar = div("gkw-stage-bar gkw-preview-bar");
  #host = div("gkw-canvases", this.bench.status.notice);
  el = div("gkw-stage", this.#bar, this.#previewBar, this.#host);

  #compare(/** @type {boolean} */ shown) {
    this.bench.run("show_comparison", { shown }, "Drawing");
  }

  update(/** @type {Summary} */ { model: { graph, graphs }, comparing, preview, baseline }) {
    const [paired, disabled] = [comparing || Boolean(preview), !baseline.exists && !comparing];
    this.#modes.mark(paired ? "pair" : "single");
    const title = disabled ? "Change the model, or compare it with another" : "";
    setAttributes(this.#modes.el.children[1], { disabled, title });
    this.#options.hidden = paired;
    this.#caption.textContent = paired ? `Before is ${baseline.label}` : "";
    const names = Array.from({ length: graphs }, (_, index) => `Graph ${index + 1} of ${graphs}`);
    setOptions(this.#graphs, [...names.entries()], graph);
    this.#graphs.hidden = graphs < 2;
    this.#bar.hidden = Boolean(preview);
    this.#previewBar.hidden = !preview;
    if (!preview) return;
    fill(
      this.#previewBar,
      strong("Preview"),
      h("span", { class: "gkw-caption", title: preview.changes.join("\n") }, preview.label),
      preview.errors ? badge(`leaves ${plural(preview.errors, "error")}`, "error") : badge("leaves no errors", "good"),
      spacer(),
      button("Cancel", () => this.bench.run("end_preview", { accept: false })),
      button("Apply", () => this.bench.run("end_preview", { accept: true }, "Applying"), { kind: "primary" }),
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
    const sides = /** @type {[Side, string][]} */ (Object.entries(markups));
    const parts = scene.mode ? sides.map(([side, markup]) => [side, { ...scene[side], markup }]) : sides;
    this.canvas.show({ ...scene, ...Object.fromEntries(parts) });
  }

  destroy() {
    for (const { canvas } of this.#canvases.values()) canvas.destroy();
  }
}
