// One diagram: shows scenes, and reports what the user does as actions. It keeps no state but its position.

class Canvas {
  scene = null;
  places = new Map();
  smallestOpening = 0.82;
  onGesture = () => {};
  onPlaced = () => {};
  #selected = null;
  #toggled = null;
  #request = null;
  #unplaced = true;
  #size = null;

  constructor(element, { onAction }) {
    this.onAction = onAction;
    this.layer = svgElement("g");
    this.farEdges = svgElement("g", { class: "gk-far-edges" });
    this.world = svgElement("g", {}, this.layer, this.farEdges);
    const label = "Diagram. Arrow keys follow edges, Enter unfolds, F fits.";
    this.surface = h("div", { class: "gk-surface", tabindex: 0, role: "application", "aria-label": label });
    this.surface.append(svgElement("svg", {}, this.world));
    this.viewport = new Viewport(this.surface, {
      onChange: () => this.#moved(),
      onGesture: (move) => this.onGesture(move),
    });
    this.minimap = new Minimap(this.viewport);
    this.crumbs = h("nav", { class: "gk-crumbs", "aria-label": "Breadcrumbs" });
    this.legend = h("div", { class: "gk-legend" });
    const button = (text, title, onclick) => h("button", { class: "gk-button", title, "aria-label": title, onclick }, text);
    const zoom = h(
      "div",
      { class: "gk-zoom" },
      button("−", "Zoom out (-)", () => this.zoomBy(0.8)),
      button("+", "Zoom in (+)", () => this.zoomBy(1.25)),
      button("Fit", "Fit to the canvas (F)", () => this.fit()),
    );
    this.element = h(
      "div",
      { class: "gk-canvas" },
      h("div", { class: "gk-stage" }, this.surface, this.crumbs, this.minimap.element),
      h("div", { class: "gk-foot" }, this.legend, zoom),
    );
    element.append(this.element);
    this.surface.addEventListener("click", (event) => this.#click(event));
    this.surface.addEventListener("dblclick", (event) => event.target.closest(".gk-toggle") || this.#toggle(this.#idAt(event)));
    this.surface.addEventListener("keydown", (event) => this.#key(event));
    this.resizes = new ResizeObserver(() => this.#resized());
    this.resizes.observe(this.surface);
  }

  set wheelZooms(always) {
    this.viewport.wheelZooms = always;
  }

  show(scene) {
    const [previous, before] = [this.scene, this.places];
    this.scene = scene;
    this.#showCrumbs();
    this.legend.replaceChildren(
      ...scene.legend.map(([label, color]) => h("span", {}, h("i", { style: `background:${color}` }), label)),
      ...scene.notes.map((note) => h("span", { class: "gk-note" }, note)),
    );
    if (scene.markup !== previous?.markup) {
      this.layer.innerHTML = scene.markup;
      this.places = canvasPlaces(this.layer);
      this.minimap.show(scene, this.places);
      const continues = !this.#unplaced && scene.stage === previous.stage;
      this.#unplaced = !(continues && canvasHoldStill(this.viewport, before, this.places, this.#toggled));
      this.#toggled = null;
    }
    this.highlight(scene.selected, scene.selected_item);
    this.#place();
  }

  fit() {
    const { viewport, scene } = this;
    if (!scene) return;
    viewport.zoomBy(canvasFitScale(viewport, scene) / viewport.scale);
    const middle = viewport.toScreen({ x: scene.width / 2, y: scene.height / 2 });
    viewport.panBy(viewport.width / 2 - middle.x, viewport.height / 2 - middle.y);
  }

  zoomBy(factor) {
    this.viewport.zoomBy(factor);
  }

  focus() {
    this.surface.focus({ preventScroll: true });
  }

  setBusy(busy) {
    this.element.classList.toggle("gk-busy", busy);
  }

  destroy() {
    this.resizes.disconnect();
    this.element.remove();
  }

  // Marks a box with its edges, or, where `item` is a value that edges carry, those edges.
  highlight(id, item = id) {
    this.#selected = id;
    for (const element of this.layer.querySelectorAll(".gk-selected, .gk-near")) {
      element.classList.remove("gk-selected", "gk-near");
    }
    const place = this.places.get(id);
    const edges = [...this.layer.querySelectorAll(".gk-edge")];
    const carrying = item === id && place ? [] : edges.filter((edge) => item && edge.dataset.id === item);
    for (const element of carrying.length ? carrying : [place?.element, place?.area]) element?.classList.add("gk-selected");
    for (const edge of carrying.length ? [] : edges) {
      if (edge.dataset.from === id || edge.dataset.to === id) edge.classList.add("gk-near");
    }
    const far = this.scene.far.filter((ends) => ends.includes(id)).slice(0, 100);
    this.farEdges.replaceChildren(
      ...far.map((ends) => {
        const [from, to] = ends.map((end) => this.places.get(end));
        const [x0, y0, x1, y1] = [from.x + from.width, canvasMiddle(from).y, to.x + to.width, canvasMiddle(to).y];
        const bulge = Math.max(x0, x1) + 40 + Math.min(120, Math.abs(y1 - y0) / 10);
        return svgElement("path", { d: `M${x0} ${y0}C${bulge} ${y0} ${bulge} ${y1} ${x1} ${y1}` });
      }),
    );
  }

  // Waits for a size: a canvas may be given its scene while it is hidden.
  #place() {
    const { viewport, scene } = this;
    if (!scene || !viewport.width || !viewport.height) return;
    const opened = this.#unplaced;
    if (opened) canvasOpen(viewport, scene, this.places, this.smallestOpening);
    this.#unplaced = false;
    const target = scene.centre?.request !== this.#request && this.places.get(scene.centre?.id);
    this.#request = scene.centre?.request;
    if (target) canvasFrame(viewport, scene, canvasMiddle(target), Math.max(viewport.scale, CANVAS_READABLE_SCALE));
    this.#size = { width: viewport.width, height: viewport.height };
    this.minimap.update();
    if (opened) this.onPlaced();
  }

  #resized() {
    const { viewport } = this;
    if (this.#size && viewport.width) viewport.set(viewport.x + (viewport.width - this.#size.width) / 2, viewport.y);
    this.#place();
  }

  #moved() {
    const { x, y, scale } = this.viewport;
    this.world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.minimap.update();
  }

  #showCrumbs() {
    const { crumbs, view } = this.scene;
    const send = (type, id) => () => this.onAction({ type, id });
    const trail = crumbs.map(({ id, title, entered }) =>
      h("button", { class: entered ? "gk-entered" : null, title: "Show this alone", onclick: send("enter", id) }, title),
    );
    const chip = (type, text) => view[type] && h("button", { class: "gk-chip", onclick: send(type, null) }, `${text} ✕`);
    const chips = [chip("focus", "focused"), chip("trace", "tracing")].filter(Boolean);
    this.crumbs.replaceChildren(...(trail.length > 1 ? trail : []), ...chips);
  }

  #idAt(event) {
    const element = event.target.closest("[data-id], [data-area]");
    return element ? (element.dataset.id ?? element.dataset.area) : null;
  }

  #click(event) {
    if (this.viewport.dragged || !this.scene || event.detail > 1) return;
    const link = event.target.closest("[data-link]");
    if (event.target.closest(".gk-toggle")) this.#toggle(this.#idAt(event));
    else if (link?.matches(".gk-row-far")) this.onAction({ type: "reveal", id: link.dataset.link });
    else this.#select(this.#idAt(event));
  }

  #select(id) {
    this.highlight(id);
    this.onAction({ type: "select", id });
  }

  #toggle(id) {
    const place = this.places.get(id);
    if (!place?.isFrame && !place?.element.matches(".gk-group")) return;
    this.#toggled = id;
    this.onAction({ type: place.isFrame ? "fold" : "unfold", id });
  }

  #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !this.scene) return;
    const { view } = this.scene;
    const selected = this.#selected;
    const keys = {
      ArrowUp: () => this.#step("up"),
      ArrowDown: () => this.#step("down"),
      ArrowLeft: () => this.#step("left"),
      ArrowRight: () => this.#step("right"),
      Enter: !event.shiftKey && (() => this.#toggle(selected)),
      Escape: view.trace ? () => this.onAction({ type: "trace", id: null }) : selected && (() => this.#select(null)),
      f: () => this.fit(),
      t: () => this.onAction({ type: "trace", id: view.trace === selected ? null : selected }),
      "+": () => this.zoomBy(1.25),
      "=": () => this.zoomBy(1.25),
      "-": () => this.zoomBy(0.8),
      0: () => this.zoomBy(1 / this.viewport.scale),
    };
    const act = keys[event.key] ?? keys[event.key.toLowerCase()];
    if (!act) return;
    event.preventDefault();
    event.stopPropagation();
    act();
  }

  #step(direction) {
    const id = canvasNeighbour(this, this.#selected, direction);
    if (!id) return;
    this.#select(id);
    this.viewport.panBy(...canvasShiftInto(this.viewport, this.places.get(id)));
  }
}

// Up and down follow an edge, the straightest first; left and right go to the nearest box on that side.
function canvasNeighbour({ places, layer, scene }, id, direction) {
  const boxes = [...places.keys()].filter((other) => !places.get(other).isFrame);
  const nearest = (ids, distance) => ids.sort((a, b) => distance(places.get(a)) - distance(places.get(b)))[0];
  const here = places.get(id);
  if (!here || here.isFrame) {
    const corner = here ?? { x: 0, y: 0 };
    return nearest(boxes, (place) => (place.x < corner.x || place.y < corner.y ? 1e9 : place.y + place.x / 100));
  }
  const offset = (place, axis) => canvasMiddle(place)[axis] - canvasMiddle(here)[axis];
  if (direction === "left" || direction === "right") {
    const side = boxes.filter((other) => offset(places.get(other), "x") * (direction === "left" ? -1 : 1) > 20);
    return nearest(side, (place) => Math.abs(offset(place, "x")) + 4 * Math.abs(offset(place, "y")));
  }
  const drawn = [...layer.querySelectorAll(".gk-edge")].map(({ dataset }) => [dataset.from, dataset.to]);
  const [own, far] = direction === "down" ? [0, 1] : [1, 0];
  const ends = [...drawn, ...scene.far].filter((edge) => edge[own] === id && edge[far] !== id).map((edge) => edge[far]);
  return nearest(ends, (place) => Math.hypot(offset(place, "x"), offset(place, "y")));
}
