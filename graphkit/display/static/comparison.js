// Before and after on two canvases that move together, or overlaid on one.

import { SCALES } from "./camera.js";
import { Canvas } from "./canvas.js";
import { button } from "./controls.js";
import { div, h, setAttributes } from "./dom.js";
import { centreOn, fitScale, middle, mostCentral } from "./placement.js";

const SIDES = /** @type {const} */ (["before", "after"]);
const TITLES = { before: "Before", after: "After", overlay: "Before and after" };

/** @typedef {Pick<Canvas, "el" | "fit" | "focus" | "destroy"> & { show(scene: AnyScene): void }} AnyCanvas */
/** @type {(scene: AnyScene, onAction: OnAction) => AnyCanvas} */
export const canvasFor = (scene, onAction) => (scene.mode ? new ComparisonCanvas(onAction) : new Canvas(onAction));

/** The scene of each canvas, with "after" last. @type {(scene: AnyScene) => Scene[]} */
export const scenesOf = (scene) =>
  scene.mode ? [scene.overlay, scene.before, scene.after].filter((one) => !!one) : [scene];

export class ComparisonCanvas {
  #scene = /** @type {PairScene | null} */ (null);
  #leader = /** @type {Side} */ ("after");
  #panes = { before: this.#pane("before"), after: this.#pane("after"), overlay: this.#pane("overlay") };
  #modes = Object.entries({ side: "Side by side", overlay: "Overlay" }).map(([value, text]) =>
    button(text, () => this.onAction({ type: "mode", value }), { value }),
  );
  el = div("gk-pair", ...Object.values(this.#panes).map(({ el }) => el));
  #switch = div("gk-modes", this.#modes);

  constructor(/** @type {OnAction} */ onAction) {
    this.onAction = onAction;
    const [before, after] = SIDES.map((side) => this.#panes[side].canvas);
    before.viewport.follower = after.viewport;
    after.viewport.follower = before.viewport;
    before.camera.onOpened = after.camera.onOpened = () => this.#open(before, after);
  }

  #pane(/** @type {Side} */ side) {
    const canvas = new Canvas((action) => {
      this.#leader = side;
      this.onAction(side === "overlay" ? action : { ...action, side });
    });
    const name = h("span");
    const title = div("gk-pane-title", h("strong", {}, TITLES[side]), name);
    const el = h("div", { class: "gk-pane", "data-side": side }, title, canvas.el);
    return { side, canvas, title, name, el };
  }

  /** Says which model each side is. */
  name(/** @type {{ before: string, after: string }} */ names) {
    for (const side of SIDES) this.#panes[side].name.textContent = this.#panes[side].name.title = names[side];
  }

  show(/** @type {PairScene} */ scene) {
    const previous = this.#scene;
    const changed = SIDES.some((side) => scene[side]?.markup !== previous?.[side]?.markup);
    const moved = SIDES.find((side) => scene[side]?.centre?.request !== previous?.[side]?.centre?.request);
    this.#scene = scene;
    for (const mode of this.#modes) setAttributes(mode, { "aria-pressed": mode.value === scene.mode });
    const { title } = this.#panes[scene.overlay ? "overlay" : "after"];
    if (this.#switch.parentElement !== title) title.append(this.#switch);
    for (const { side, el } of Object.values(this.#panes)) el.hidden = !scene[side];
    for (const { side, canvas } of Object.values(this.#panes)) if (scene[side]) canvas.show(scene[side]);
    if (previous?.mode === scene.mode && (changed || moved)) this.#align(moved ?? this.#leader);
  }

  #main = () => this.#panes[this.#scene?.overlay ? "overlay" : "after"].canvas;
  fit = () => this.#main().fit();
  focus = () => this.#main().focus();

  destroy() {
    for (const { canvas } of Object.values(this.#panes)) canvas.destroy();
    this.el.remove();
  }

  /** Both whole and at one scale if their labels can then be read; otherwise in line at the selection or first change.
   * @param {Canvas} before @param {Canvas} after */
  #open(before, after) {
    if (!before.scene || !after.scene) return;
    const scale = Math.min(fitScale(before.viewport, before.scene), fitScale(after.viewport, after.scene));
    const changed = after.layer.querySelector(".gk-added, .gk-changed") ? "after" : "before";
    const leader = this.#scene?.[this.#leader]?.selected ? this.#leader : changed;
    if (scale < SCALES.smallest) return this.#align(leader);
    centreOn(before.viewport, before.scene, { x: 0, y: 0 }, scale);
    centreOn(after.viewport, after.scene, { x: 0, y: 0 }, scale);
  }

  /** Moves the other side so that the most central shared box of this one is at the same height in both. */
  #align(/** @type {Side} */ side) {
    if (!this.#scene?.twins || side === "overlay") return;
    const { viewport, places } = this.#panes[side].canvas;
    const other = this.#panes[side === "before" ? "after" : "before"].canvas;
    const pairs = Object.entries(this.#scene.twins);
    const twins = new Map(side === "before" ? pairs : pairs.map(([before, after]) => [after, before]));
    const shared = [...places.values()].filter(({ id }) => other.places.has(twins.get(id)));
    const own = mostCentral(viewport, shared);
    const twin = own && other.places.get(twins.get(own.id));
    if (!twin || !other.scene) return;
    const [point, screen] = [middle(twin), viewport.toScreen(middle(own))];
    const narrow = other.scene.width * viewport.scale <= viewport.width;
    if (narrow) [point.x, screen.x] = [other.scene.width / 2, viewport.centre.x];
    other.viewport.pin(point, screen, viewport.scale);
  }
}
