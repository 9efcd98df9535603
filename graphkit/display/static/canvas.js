// One diagram: shows scenes, and reports what the user does as actions. It keeps no state but its position.

import { button } from "./controls.js";
import { all, closest, div, fill, h, handleKey, span, svg } from "./dom.js";
import { Minimap } from "./minimap.js";
import * as placement from "./placement.js";
import { Viewport } from "./viewport.js";

const LABEL = "Diagram. Arrow keys follow edges, Enter unfolds, F fits.";
const ZOOM_STEP = 1.25;

export class Canvas {
  scene = /** @type {Scene | null} */ (null);
  places = /** @type {placement.Places} */ (new Map());
  smallestOpening = 0.82;
  onOpened = () => {};
  #selected = /** @type {Id | null} */ (null);
  #toggled = /** @type {Id | null} */ (null);
  #request = /** @type {number | undefined} */ (undefined);
  #unplaced = true;
  #width = 0;

  layer = svg("g");
  #farEdges = svg("g", { class: "gk-far-edges" });
  #world = svg("g", {}, this.layer, this.#farEdges);
  #surface = h("div", { class: "gk-surface", tabindex: 0, role: "application", "aria-label": LABEL });
  #crumbs = h("nav", { class: "gk-crumbs", "aria-label": "Breadcrumbs" });
  #legend = div("gk-legend");
  viewport = new Viewport(this.#surface, () => this.#moved());
  #minimap = new Minimap(this.viewport);
  #resizes = new ResizeObserver(() => this.#resized());

  constructor(/** @type {OnAction} */ onAction) {
    this.onAction = onAction;
    /** @type {[text: string, title: string, onclick: () => void][]} */
    const zooms = [
      ["−", "Zoom out (-)", () => this.viewport.zoomBy(1 / ZOOM_STEP)],
      ["+", "Zoom in (+)", () => this.viewport.zoomBy(ZOOM_STEP)],
      ["Fit", "Fit to the canvas (F)", () => this.fit()],
    ];
    const buttons = zooms.map(([text, title, onclick]) => button(text, onclick, { title, "aria-label": title }));
    const stage = div("gk-stage", fill(this.#surface, svg("svg", {}, this.#world)), this.#crumbs, this.#minimap.el);
    this.el = div("gk-canvas", stage, div("gk-foot", this.#legend, div("gk-zoom", buttons)));
    this.#surface.onclick = (event) => this.#click(event);
    this.#surface.ondblclick = (event) => closest(event, ".gk-toggle") ?? this.#toggle(idAt(event));
    this.#surface.onkeydown = (event) => this.#key(event);
    this.#resizes.observe(this.#surface);
  }

  show(/** @type {Scene} */ scene) {
    const [previous, before] = [this.scene, this.places];
    this.scene = scene;
    this.#showCrumbs(scene);
    const keys = scene.legend.map(([label, color]) => h("span", {}, h("i", { style: `background:${color}` }), label));
    fill(this.#legend, keys, ...scene.notes.map((note) => span("gk-note", note)));
    if (scene.markup !== previous?.markup) {
      this.layer.innerHTML = scene.markup;
      this.places = placement.placesIn(this.layer);
      this.#minimap.show(scene, this.places);
      const continues = !this.#unplaced && scene.stage === previous?.stage;
      this.#unplaced = !(continues && placement.holdStill(this.viewport, before, this.places, this.#toggled));
      this.#toggled = null;
    }
    this.#highlight(scene.selected, scene.selected_item);
    this.#place();
  }

  fit() {
    const { viewport, scene } = this;
    if (!scene) return;
    viewport.zoomBy(placement.fitScale(viewport, scene) / viewport.scale);
    viewport.panTo({ x: scene.width / 2, y: scene.height / 2 });
  }

  focus() {
    this.#surface.focus({ preventScroll: true });
  }

  destroy() {
    this.#resizes.disconnect();
    this.el.remove();
  }

  /** Marks a box with its edges, or, where `item` is a value that edges carry, those edges. */
  #highlight(/** @type {Id | null} */ id, item = id) {
    this.#selected = id;
    for (const el of all(this.layer, ".gk-selected, .gk-near")) el.classList.remove("gk-selected", "gk-near");
    const place = this.places.get(id);
    const edges = all(this.layer, ".gk-edge");
    const carrying = item === id && place ? [] : edges.filter((edge) => item && edge.dataset.id === item);
    for (const el of carrying.length ? carrying : [place?.el, place?.area]) el?.classList.add("gk-selected");
    for (const edge of carrying.length ? [] : edges) {
      if (edge.dataset.from === id || edge.dataset.to === id) edge.classList.add("gk-near");
    }
    const far = this.scene?.far.filter(([from, to]) => from === id || to === id).slice(0, 100) ?? [];
    fill(this.#farEdges, ...far.map((ends) => farEdge(ends.flatMap((end) => this.places.get(end) ?? []))));
  }

  /** Waits for a size: a canvas may be given its scene while it is hidden. */
  #place() {
    const { viewport, scene } = this;
    if (!scene || !viewport.width || !viewport.height) return;
    const opened = this.#unplaced;
    if (opened) placement.openPicture(viewport, scene, this.places, this.smallestOpening);
    this.#unplaced = false;
    const target = scene.centre?.request !== this.#request && this.places.get(scene.centre?.id);
    this.#request = scene.centre?.request;
    const scale = Math.max(viewport.scale, placement.READABLE_SCALE);
    if (target) placement.centreOn(viewport, scene, placement.middle(target), scale);
    this.#width = viewport.width;
    this.#minimap.update();
    if (opened) this.onOpened();
  }

  #resized() {
    const { viewport } = this;
    if (this.#width && viewport.width) viewport.set(viewport.x + (viewport.width - this.#width) / 2, viewport.y);
    this.#place();
  }

  #moved() {
    const { x, y, scale } = this.viewport;
    this.#world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.#minimap.update();
  }

  #showCrumbs(/** @type {Scene} */ { crumbs, view }) {
    const trail = crumbs.map(({ id, title, entered }) => {
      const onclick = () => this.onAction({ type: "enter", id });
      return h("button", { class: entered ? "gk-entered" : null, title: "Show this alone", onclick }, title);
    });
    /** @type {(type: "focus" | "trace", text: string) => HTMLElement | null} */
    const chip = (type, text) =>
      view[type] ? h("button", { class: "gk-chip", onclick: () => this.onAction({ type, id: null }) }, text) : null;
    fill(this.#crumbs, trail.length > 1 && trail, chip("focus", "focused ✕"), chip("trace", "tracing ✕"));
  }

  #click(/** @type {MouseEvent} */ event) {
    if (this.viewport.dragged || !this.scene || event.detail > 1) return;
    const link = closest(event, "[data-link]");
    if (closest(event, ".gk-toggle")) this.#toggle(idAt(event));
    else if (link?.matches(".gk-row-far")) this.onAction({ type: "reveal", id: link.dataset.link });
    else this.#select(idAt(event));
  }

  #select(/** @type {Id | null} */ id) {
    this.#highlight(id);
    this.onAction({ type: "select", id });
  }

  #toggle(/** @type {Id | null} */ id) {
    const place = this.places.get(id);
    if (!place?.area && !place?.el?.matches(".gk-group")) return;
    this.#toggled = id;
    this.onAction({ type: place.area ? "fold" : "unfold", id });
  }

  #key(/** @type {KeyboardEvent} */ event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !this.scene) return;
    const [{ trace }, selected] = [this.scene.view, this.#selected];
    handleKey(event, {
      arrowup: () => this.#step({ x: 0, y: -1 }),
      arrowdown: () => this.#step({ x: 0, y: 1 }),
      arrowleft: () => this.#step({ x: -1, y: 0 }),
      arrowright: () => this.#step({ x: 1, y: 0 }),
      enter: !event.shiftKey && (() => this.#toggle(selected)),
      escape: trace ? () => this.onAction({ type: "trace", id: null }) : !!selected && (() => this.#select(null)),
      f: () => this.fit(),
      t: () => this.onAction({ type: "trace", id: trace === selected ? null : selected }),
      "+": () => this.viewport.zoomBy(ZOOM_STEP),
      "=": () => this.viewport.zoomBy(ZOOM_STEP),
      "-": () => this.viewport.zoomBy(1 / ZOOM_STEP),
      0: () => this.viewport.zoomBy(1 / this.viewport.scale),
    });
  }

  #step(/** @type {Point} */ heading) {
    const edges = all(this.layer, ".gk-edge").map(({ dataset }) => [dataset.from, dataset.to]);
    const here = this.places.get(this.#selected);
    const next = placement.neighbour(this.places, edges.concat(this.scene?.far ?? []), here, heading);
    if (!next) return;
    this.#select(next.id);
    this.viewport.panBy(placement.shiftIntoView(this.viewport, next));
  }
}

function idAt(/** @type {Event} */ event) {
  const dataset = closest(event, "[data-id], [data-area]")?.dataset;
  return dataset?.id ?? dataset?.area ?? null;
}

function farEdge(/** @type {placement.Place[]} */ ends) {
  const [[x0, y0], [x1, y1]] = ends.map((end) => [end.x + end.width, placement.middle(end).y]);
  const bulge = Math.max(x0, x1) + 40 + Math.min(120, Math.abs(y1 - y0) / 10);
  return svg("path", { d: `M${x0} ${y0}C${bulge} ${y0} ${bulge} ${y1} ${x1} ${y1}` });
}
