// The canvas, or two of them when comparing, under a bar of view options.

const COLORING_NAMES = [
  ["family", "Operator"],
  ["parameters", "Parameters"],
  ["macs", "Multiply-adds"],
  ["memory", "Memory"],
  ["dtype", "dtype"],
  ["difference", "Difference"],
];

class Stage {
  #canvases = new Map();
  #current = null;

  constructor(bench) {
    this.bench = bench;
    const setMode = (mode) => bench.run("show_comparison", { shown: mode === "pair" }, "Drawing");
    this.modes = new Tabs("Diagram", { single: "Graph", pair: "Before / after" }, setMode, { segmented: true });
    this.coloring = dropdown("Colour by", COLORING_NAMES, (value) => bench.act({ type: "color_by", value }));
    const onchange = () => bench.act({ type: "hide_shapes", value: this.hideShapes.checked });
    this.hideShapes = h("input", { type: "checkbox", onchange });
    this.graphs = dropdown("Graph of the print", [], (index) =>
      bench.run("choose_graph", { index: +index }, "Opening"),
    );
    this.viewOptions = row(
      this.graphs,
      h(
        "label",
        { class: "gkw-check", title: "Hide the nodes that only compute shapes" },
        this.hideShapes,
        "Hide shape math",
      ),
      h("label", { class: "gkw-check" }, h("span", { class: "gkw-wide-only" }, "Colour"), this.coloring),
      iconButton("unfold", "Unfold all", () => bench.act({ type: "unfold_all" })),
      iconButton("reset", "Reset the view", () => bench.act({ type: "reset" })),
    );
    this.caption = h("span", { class: "gkw-caption" });
    const sideToggle = iconButton("panel", "Hide or show the side panel", () => bench.side.toggle());
    this.bar = h(
      "div",
      { class: "gkw-stage-bar" },
      this.modes.el,
      spacer(),
      this.viewOptions,
      this.caption,
      sideToggle,
    );
    this.previewBar = h("div", { class: "gkw-stage-bar gkw-preview-bar" });
    this.host = h("div", { class: "gkw-canvases" }, bench.status.notice);
    this.el = h("div", { class: "gkw-stage" }, this.bar, this.previewBar, this.host);
  }

  get canvas() {
    return this.#current?.canvas;
  }

  update({ model, comparing, preview, baseline }) {
    const paired = Boolean(comparing || preview);
    this.modes.mark(paired ? "pair" : "single");
    const pair = this.modes.tabs.get("pair");
    pair.disabled = !baseline.exists && !comparing;
    pair.title = pair.disabled ? "Change the model, or compare it with another" : "";
    this.viewOptions.hidden = paired;
    this.caption.textContent = paired ? `Before is ${baseline.label}` : "";
    const numbered = Array.from({ length: model.graphs }, (_, index) => [
      index,
      `Graph ${index + 1} of ${model.graphs}`,
    ]);
    setOptions(this.graphs, numbered, model.graph);
    this.graphs.hidden = model.graphs < 2;
    this.bar.hidden = Boolean(preview);
    this.previewBar.hidden = !preview;
    if (!preview) return;
    const outlook = preview.errors ? `leaves ${plural(preview.errors, "error")}` : "leaves no errors";
    fill(
      this.previewBar,
      h("strong", {}, "Preview"),
      h("span", { class: "gkw-caption", title: preview.changes.join("\n") }, preview.label),
      h("span", { class: "gkw-badge", "data-tone": preview.errors ? "error" : "good" }, outlook),
      spacer(),
      button("Cancel", () => this.bench.run("end_preview", { accept: false })),
      button("Apply", () => this.bench.run("end_preview", { accept: true }, "Applying"), { kind: "primary" }),
    );
  }

  /** A canvas lasts as long as its `subject`, and so keeps its position; another model starts afresh. */
  show({ paired, subject, scene }, markups) {
    const kind = paired ? ComparisonCanvas : Canvas;
    let entry = this.#canvases.get(kind);
    if (entry?.subject !== subject) {
      entry?.canvas.destroy();
      entry?.el.remove();
      const el = this.host.appendChild(h("div", { class: "gkw-canvas-host" }));
      entry = { subject, el, canvas: new kind(el, { onAction: (action) => this.bench.act(action) }) };
      this.#canvases.set(kind, entry);
    }
    for (const other of this.#canvases.values()) other.el.hidden = other !== entry;
    this.#current = entry;
    entry.canvas.wheelZooms = this.bench.isFullScreen;
    const sides = Object.entries(markups).map(([side, markup]) => [side, paired ? { ...scene[side], markup } : markup]);
    entry.canvas.show({ ...scene, ...Object.fromEntries(sides) });
    if (paired) return;
    this.coloring.value = scene.view.color_by;
    this.hideShapes.checked = scene.view.hide_shapes;
  }

  destroy() {
    for (const { canvas } of this.#canvases.values()) canvas.destroy();
  }
}
