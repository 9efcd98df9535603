// A canvas with a details panel and, where a kernel answers, a small toolbar.

const VIEWER_COLORINGS = { family: "operator family", parameters: "parameters", macs: "multiply-adds", memory: "memory", dtype: "dtype" };

class Viewer {
  constructor(element, scene, { onAction, onQuery }) {
    this.onAction = onAction;
    this.body = h("div", { class: "gk-viewer-body" });
    this.alert = h("div", { class: "gk-alert", role: "alert", hidden: true });
    this.element = h("div", { class: "gk-viewer" }, onQuery && this.#toolbar(scene, onQuery), this.alert, this.body);
    element.append(this.element);
    const tallest = Math.max(...[scene, scene.before, scene.after].map((side) => side?.height ?? 0));
    const least = (scene.after ?? scene).markup.includes("gk-item gk-group") ? 560 : 340; // Unfolding needs room.
    this.body.style.height = `${Math.min(640, Math.max(least, tallest + (scene.mode ? 100 : 50)))}px`;
    this.canvas = new (scene.mode ? ComparisonCanvas : Canvas)(this.body, { onAction });
    this.content = h("div");
    const close = () => onAction({ type: "select", id: null });
    const closer = h("button", { class: "gk-button gk-close", "aria-label": "Close the details", onclick: close }, "✕");
    this.panel = h("aside", { class: "gk-viewer-panel", hidden: true }, closer, this.content);
    this.body.append(this.panel);
  }

  show({ scene, details }) {
    this.canvas.show(scene);
    this.panel.hidden = !details;
    if (details) renderDetails(this.content, details, this.onAction);
    if (!this.search) return;
    const { view } = scene.overlay ?? scene;
    this.shapes.checked = view.hide_shapes;
    this.coloring.value = view.color_by;
  }

  showError(message) {
    this.alert.hidden = !message;
    this.alert.textContent = message ?? "";
  }

  #toolbar(scene, onQuery) {
    const { onAction } = this;
    const toolbar = h("div", { class: "gk-toolbar" });
    this.search = new SearchBox(toolbar, { onQuery, onAction });
    const colorings = Object.entries(scene.mode ? { ...VIEWER_COLORINGS, difference: "difference" } : VIEWER_COLORINGS);
    this.coloring = h(
      "select",
      { "aria-label": "Colour by", onchange: () => onAction({ type: "color_by", value: this.coloring.value }) },
      colorings.map(([value, text]) => h("option", { value }, text)),
    );
    this.shapes = h("input", { type: "checkbox", onchange: () => onAction({ type: "hide_shapes", value: this.shapes.checked }) });
    toolbar.append(
      h("label", {}, "Colour by", this.coloring),
      h("label", {}, this.shapes, "Hide shape arithmetic"),
      h("button", { class: "gk-button", onclick: () => onAction({ type: "unfold_all" }) }, "Unfold all"),
      h("button", { class: "gk-button", onclick: () => onAction({ type: "reset" }) }, "Reset"),
    );
    this.body.addEventListener("keydown", (event) => {
      if (event.key !== "/") return;
      event.preventDefault();
      this.search.focus();
    });
    return toolbar;
  }
}
