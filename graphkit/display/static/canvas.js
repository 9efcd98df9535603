// One diagram: shows scenes, and reports what the user does as actions. It keeps no state but its position.

import { Camera } from "./camera.js";
import { button } from "./controls.js";
import { all, closest, div, fill, h, handleKey, span, svg } from "./dom.js";
import { Minimap } from "./minimap.js";
import * as placement from "./placement.js";
import { Viewport } from "./viewport.js";

const LABEL = "Diagram. Arrow keys follow edges, Enter unfolds, F fits.";
const ZOOM_STEP = 1.25;
const DOUBLE_CLICK_MILLISECONDS = 300;

export class Canvas {
  scene = /** @type {Scene | null} */ (null);
  #selected = /** @type {Id | null} */ (null);
  #clicked = /** @type {Id | null} */ (null);
  #selecting = 0;
  #request = /** @type {number | undefined} */ (undefined);
  #unplaced = true;

  layer = svg("g");
  #farEdges = svg("g", { class: "gk-far-edges" });
  #world = svg("g", {}, this.layer, this.#farEdges);
  #screen = svg("svg", {}, this.#world);
  #surface = h("div", { class: "gk-surface", tabindex: 0, role: "application", "aria-label": LABEL });
  #crumbs = h("nav", { class: "gk-crumbs", "aria-label": "Breadcrumbs" });
  #legend = div("gk-legend");
  /** A place beside the zoom buttons for the owner's controls. */
  tools = div("gk-tools");
  #foot = div("gk-foot", this.#legend, this.tools);
  viewport = new Viewport(this.#surface, this.#screen, this.#foot, () => this.#moved());
  camera = new Camera(this.viewport);
  #minimap = new Minimap(this.viewport);
  #resizes = new ResizeObserver(() => this.#place());

  constructor(/** @type {OnAction} */ onAction) {
    this.onAction = onAction;
    /** @type {[text: string, title: string, onclick: () => void][]} */
    const zooms = [
      ["−", "Zoom out (-)", () => this.viewport.zoomBy(1 / ZOOM_STEP)],
      ["+", "Zoom in (+)", () => this.viewport.zoomBy(ZOOM_STEP)],
      ["Fit", "Fit to the canvas (F)", () => this.fit()],
    ];
    const buttons = zooms.map(([text, title, onclick]) =>
      button(text, onclick, { kind: "quiet", title, "aria-label": title }),
    );
    this.tools.append(div("gk-zoom", buttons));
    this.#foot.append(this.#minimap.el);
    this.el = div("gk-canvas", fill(this.#surface, this.#screen), this.#crumbs, this.#foot);
    this.#surface.onclick = (event) => this.#click(event);
    this.#surface.ondblclick = () => this.#toggle(this.#clicked);
    this.#surface.onkeydown = (event) => this.#key(event);
    this.#resizes.observe(this.#surface);
  }

  get places() {
    return this.camera.places;
  }

  show(/** @type {Scene} */ scene) {
    const [previous, before] = [this.scene, this.places];
    this.scene = this.camera.picture = scene;
    this.#showCrumbs(scene);
    const keys = scene.legend.map(([label, color]) => h("span", {}, h("i", { style: `background:${color}` }), label));
    fill(this.#legend, keys, ...scene.notes.map((note) => span("gk-note", note)));
    this.#unplaced ||= scene.stage !== previous?.stage;
    if (scene.markup !== previous?.markup) {
      this.layer.innerHTML = scene.markup;
      this.camera.places = placement.placesIn(this.layer);
      this.#minimap.show(scene, this.places);
      const toggled = placement.toggled(before, this.places);
      this.#unplaced ||= !(this.viewport.height && this.camera.follow(before, toggled));
    }
    this.#highlight(scene.selected, scene.selected_item);
    this.#place();
  }

  fit() {
    this.camera.fit();
  }

  focus() {
    this.#surface.focus({ preventScroll: true });
  }

  destroy() {
    clearTimeout(this.#selecting);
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
    const areas = place?.area ? all(this.layer, ".gk-area").filter((area) => area.dataset.area === id) : [];
    for (const el of carrying.length ? carrying : [place?.el, ...areas]) el?.classList.add("gk-selected");
    for (const edge of carrying.length ? [] : edges) {
      if (edge.dataset.from === id || edge.dataset.to === id) edge.classList.add("gk-near");
    }
    const far = this.scene?.far.filter(([from, to]) => from === id || to === id).slice(0, 100) ?? [];
    fill(this.#farEdges, ...far.map((ends) => farEdge(ends.flatMap((end) => this.places.get(end) ?? []))));
  }

  /** Waits for a size: a canvas may be given its scene while it is hidden. */
  #place() {
    const { viewport, scene, camera, places } = this;
    if (!scene || !viewport.width || !viewport.height) return;
    if (this.#unplaced) camera.open();
    else camera.resize(places.get(this.#selected));
    this.#unplaced = false;
    const target = scene.centre?.request !== this.#request && places.get(scene.centre?.id);
    this.#request = scene.centre?.request;
    if (target) camera.goTo(target);
    this.#minimap.update(this.places.get(this.#selected));
  }

  #moved() {
    const { x, y, scale } = this.viewport;
    this.#world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.#minimap.update(this.places.get(this.#selected));
  }

  #showCrumbs(/** @type {Scene} */ { crumbs, view }) {
    const trail = crumbs.map(({ id, title, entered }, depth) => {
      const onclick = () => this.onAction({ type: "enter", id });
      // The outermost gives way first, so that the nearest can be read whole.
      const style = `flex-shrink: 1e${4 * Math.min(crumbs.length - 1 - depth, 8)}`;
      return h("button", { class: entered ? "gk-entered" : null, title: `Show ${title} alone`, style, onclick }, title);
    });
    /** @type {(type: "focus" | "trace", text: string) => HTMLElement | null} */
    const chip = (type, text) =>
      view[type] ? h("button", { class: "gk-chip", onclick: () => this.onAction({ type, id: null }) }, text) : null;
    fill(this.#crumbs, trail.length > 1 && trail, chip("focus", "focused ✕"), chip("trace", "tracing ✕"));
  }

  #click(/** @type {MouseEvent} */ event) {
    if (this.viewport.dragged || !this.scene || event.detail > 1) return;
    const [id, link, isToggle] = [idAt(event), closest(event, "[data-link]"), closest(event, ".gk-toggle")];
    this.#clicked = isToggle ? null : id;
    if (isToggle) this.#toggle(id);
    else if (link?.matches(".gk-row-far")) this.onAction({ type: "reveal", id: link.dataset.link });
    else this.#select(id, this.#isGroup(id));
  }

  /** Selecting opens a panel, which moves the picture. With `patient` that waits, in case this is a double click. */
  #select(/** @type {Id | null} */ id, patient = false) {
    clearTimeout(this.#selecting);
    this.#highlight(id);
    const select = () => this.onAction({ type: "select", id });
    if (patient) this.#selecting = setTimeout(select, DOUBLE_CLICK_MILLISECONDS);
    else select();
  }

  #isGroup(/** @type {Id | null} */ id) {
    const place = this.places.get(id);
    return Boolean(place?.area || place?.el?.matches(".gk-group"));
  }

  #toggle(/** @type {Id | null} */ id) {
    if (!this.#isGroup(id)) return;
    clearTimeout(this.#selecting);
    this.onAction({ type: this.places.get(id)?.area ? "fold" : "unfold", id });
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
    this.camera.stepTo(next);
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
