// Before and after on two canvases that move together, or overlaid on one.

class ComparisonCanvas {
  scene = null;

  constructor(element, { onAction }) {
    this.panes = {};
    this.canvases = {};
    for (const [side, title] of [["before", "Before"], ["after", "After"], ["overlay", "Before and after"]]) {
      this.panes[side] = h("div", { class: "gk-pane", "data-side": side }, h("div", { class: "gk-pane-title" }, title));
      this.canvases[side] = new Canvas(this.panes[side], {
        onAction: (action) => {
          this.leader = side;
          onAction(side === "overlay" ? action : { ...action, side });
        },
      });
    }
    const { before, after } = this.canvases;
    before.smallestOpening = after.smallestOpening = 0.62;
    before.onGesture = (move) => move(after.viewport);
    after.onGesture = (move) => move(before.viewport);
    before.onPlaced = after.onPlaced = () => this.#open();
    this.modes = [["side", "Side by side"], ["overlay", "Overlay"]].map(([value, text]) =>
      h("button", { class: "gk-button", "data-mode": value, onclick: () => onAction({ type: "mode", value }) }, text),
    );
    const modes = h("div", { class: "gk-modes" }, this.modes);
    this.element = h("div", { class: "gk-pair" }, Object.values(this.panes), modes);
    element.append(this.element);
  }

  set wheelZooms(always) {
    for (const canvas of Object.values(this.canvases)) canvas.wheelZooms = always;
  }

  get #main() {
    return this.canvases[this.scene?.mode === "overlay" ? "overlay" : "after"];
  }

  show(scene) {
    const changed = ["before", "after"].some((side) => scene[side]?.markup !== this.scene?.[side]?.markup);
    const moved = ["before", "after"].find((side) => scene[side]?.centre?.request !== this.scene?.[side]?.centre?.request);
    const known = this.scene?.mode === scene.mode;
    this.scene = scene;
    for (const button of this.modes) button.setAttribute("aria-pressed", button.dataset.mode === scene.mode);
    for (const [side, pane] of Object.entries(this.panes)) pane.hidden = !scene[side];
    for (const [side, canvas] of Object.entries(this.canvases)) if (scene[side]) canvas.show(scene[side]);
    if (known && (changed || moved)) this.#align(moved ?? this.leader ?? "after");
  }

  fit() {
    this.#main.fit();
  }

  zoomBy(factor) {
    this.#main.zoomBy(factor);
  }

  focus() {
    this.#main.focus();
  }

  setBusy(busy) {
    for (const canvas of Object.values(this.canvases)) canvas.setBusy(busy);
  }

  destroy() {
    for (const canvas of Object.values(this.canvases)) canvas.destroy();
    this.element.remove();
  }

  // Both whole and at one scale if their labels can then be read; otherwise in line at the first change.
  #open() {
    const { before, after } = this.canvases;
    if (!before.scene || !after.scene) return;
    const scale = Math.min(...[before, after].map(({ viewport, scene }) => canvasFitScale(viewport, scene)));
    if (scale < after.smallestOpening) {
      return this.#align(after.layer.querySelector(".gk-added, .gk-changed") ? "after" : "before");
    }
    for (const { viewport, scene } of [before, after]) canvasFrame(viewport, scene, { x: 0, y: 0 }, scale);
  }

  // Moves the other side so that the shared box nearest the middle of the leading side is at the same height in both.
  #align(side) {
    if (this.scene.mode !== "side" || side === "overlay") return;
    const [lead, other] = side === "before" ? ["before", "after"] : ["after", "before"];
    const [leader, follower] = [this.canvases[lead], this.canvases[other]];
    const twins = Object.entries(this.scene.twins)
      .map(([before, after]) => ({ before, after }))
      .filter((twin) => leader.places.has(twin[lead]) && follower.places.has(twin[other]));
    const onScreen = (twin) => leader.viewport.toScreen(canvasMiddle(leader.places.get(twin[lead])));
    const { width, height, scale } = leader.viewport;
    const offCentre = (twin) => Math.hypot(onScreen(twin).x - width / 2, onScreen(twin).y - height / 2);
    const twin = twins.sort((a, b) => offCentre(a) - offCentre(b))[0];
    if (!twin) return;
    const { x } = onScreen(twin);
    const narrow = follower.scene.width * scale <= width;
    const point = canvasMiddle(follower.places.get(twin[other]));
    if (narrow) point.x = follower.scene.width / 2;
    follower.viewport.pin(point, { x: narrow ? width / 2 : x, y: onScreen(twin).y }, scale);
  }
}
