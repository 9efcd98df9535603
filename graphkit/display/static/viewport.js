// Pan and zoom. A point of the picture at (px, py) is on screen at (x + px * scale, y + py * scale).

const MIN_SCALE = 0.02;
const MAX_SCALE = 4;
const DRAG_PIXELS = 4;

/** @type {(a: Point, b: Point) => number} */
export const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

export class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  dragged = false;
  /** Whether the user has panned or zoomed. */
  steered = false;
  /** Another viewport, which repeats the user's moves. */
  follower = /** @type {Viewport | null} */ (null);
  #pointers = /** @type {Map<number, Point>} */ (new Map());

  /** @param {HTMLElement} el takes the pointer @param {Element} screen shows the picture
   * @param {HTMLElement} foot lies over the screen's bottom @param {() => void} onChange */
  constructor(el, screen, foot, onChange) {
    this.el = el;
    this.screen = screen;
    this.foot = foot;
    this.onChange = onChange;
    el.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    el.onpointerdown = (event) => this.#press(event);
    el.onpointermove = (event) => this.#drag(event);
    el.onpointerup = el.onpointercancel = el.onpointerleave = (event) => void this.#pointers.delete(event.pointerId);
  }

  get width() {
    return this.screen.clientWidth;
  }

  get height() {
    return Math.max(0, this.screen.clientHeight - this.foot.offsetHeight);
  }

  get centre() {
    return { x: this.width / 2, y: this.height / 2 };
  }

  /** @param {number} x @param {number} y */
  set(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.onChange();
  }

  toScreen(/** @type {Point} */ point) {
    return { x: this.x + point.x * this.scale, y: this.y + point.y * this.scale };
  }

  toPicture(/** @type {Point} */ screen) {
    return { x: (screen.x - this.x) / this.scale, y: (screen.y - this.y) / this.scale };
  }

  /** Puts a point of the picture at a point of the screen. @param {Point} point @param {Point} screen */
  pin(point, screen, scale = this.scale) {
    this.set(screen.x - point.x * scale, screen.y - point.y * scale, scale);
  }

  panBy(/** @type {Point} */ shift) {
    for (const viewport of this.#steer()) viewport.set(viewport.x + shift.x, viewport.y + shift.y);
  }

  panTo(/** @type {Point} */ point) {
    const { x, y } = this.toScreen(point);
    this.panBy({ x: this.centre.x - x, y: this.centre.y - y });
  }

  zoomBy(/** @type {number} */ factor, screen = this.centre) {
    const scale = Math.min(MAX_SCALE, Math.max(Math.min(MIN_SCALE, this.scale), this.scale * factor));
    for (const viewport of this.#steer()) viewport.pin(viewport.toPicture(screen), screen, scale);
  }

  /** The viewports that the user is moving. */
  #steer() {
    const viewports = this.follower ? [this, this.follower] : [this];
    for (const viewport of viewports) viewport.steered = true;
    return viewports;
  }

  #local(/** @type {MouseEvent} */ event) {
    const bounds = this.screen.getBoundingClientRect();
    return { x: event.clientX - bounds.left, y: event.clientY - bounds.top };
  }

  /** The wheel belongs to the notebook until the canvas is clicked. A pinch arrives as a wheel with Ctrl. */
  #wheel(/** @type {WheelEvent} */ event) {
    const forced = event.ctrlKey || event.metaKey;
    if (!forced && document.activeElement !== this.el && !this.el.closest(".gk-fills-screen")) return;
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    if (!forced && (event.shiftKey || Math.abs(dx) > Math.abs(dy))) this.panBy({ x: -dx, y: -dy });
    else this.zoomBy(Math.exp(-Math.max(-25, Math.min(25, forced ? dy : dy / 4)) / 120), this.#local(event));
  }

  #press(/** @type {PointerEvent} */ event) {
    if (event.button > 1) return;
    this.#pointers.set(event.pointerId, this.#local(event));
    this.dragged = false;
  }

  #drag(/** @type {PointerEvent} */ event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last) return;
    const now = this.#local(event);
    if (!this.dragged && distance(now, last) < DRAG_PIXELS) return;
    this.dragged = true;
    this.el.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, now);
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other) this.zoomBy((distance(now, other) || 1) / (distance(last, other) || 1), other);
    else this.panBy({ x: now.x - last.x, y: now.y - last.y });
  }
}
