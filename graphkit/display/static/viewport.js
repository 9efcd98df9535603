// Pan and zoom. A point of the picture at (px, py) is on screen at (x + px * scale, y + py * scale).

const CANVAS_MIN_SCALE = 0.02;
const CANVAS_MAX_SCALE = 4;
const CANVAS_DRAG_PIXELS = 4;

class Viewport {
  x = 0;
  y = 0;
  scale = 1;
  wheelZooms = false;
  dragged = false;
  #pointers = new Map();

  // `onChange` hears of every move; `onGesture` only of the user's, with a function that repeats it elsewhere.
  constructor(element, { onChange, onGesture }) {
    Object.assign(this, { element, onChange, onGesture });
    element.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.#press(event));
    element.addEventListener("pointermove", (event) => this.#drag(event));
    for (const type of ["pointerup", "pointercancel", "pointerleave"]) {
      element.addEventListener(type, (event) => this.#pointers.delete(event.pointerId));
    }
  }

  get width() {
    return this.element.clientWidth;
  }

  get height() {
    return this.element.clientHeight;
  }

  set(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.onChange();
  }

  toScreen(point) {
    return { x: this.x + point.x * this.scale, y: this.y + point.y * this.scale };
  }

  // Puts a point of the picture at a point of the screen.
  pin(point, screen, scale = this.scale) {
    this.set(screen.x - point.x * scale, screen.y - point.y * scale, scale);
  }

  panBy(dx, dy) {
    this.#gesture((viewport) => viewport.set(viewport.x + dx, viewport.y + dy));
  }

  zoomBy(factor, screen = { x: this.width / 2, y: this.height / 2 }) {
    const scale = Math.min(CANVAS_MAX_SCALE, Math.max(Math.min(CANVAS_MIN_SCALE, this.scale), this.scale * factor));
    this.#gesture((viewport) => {
      const point = { x: (screen.x - viewport.x) / viewport.scale, y: (screen.y - viewport.y) / viewport.scale };
      viewport.pin(point, screen, scale);
    });
  }

  #gesture(move) {
    move(this);
    this.onGesture(move);
  }

  #local(event) {
    const bounds = this.element.getBoundingClientRect();
    return { x: event.clientX - bounds.left, y: event.clientY - bounds.top };
  }

  // The wheel belongs to the notebook until the canvas is clicked. A pinch arrives as a wheel with Ctrl.
  #wheel(event) {
    const forced = event.ctrlKey || event.metaKey;
    if (!forced && !this.wheelZooms && document.activeElement !== this.element) return;
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    if (!forced && (event.shiftKey || Math.abs(dx) > Math.abs(dy))) this.panBy(-dx, -dy);
    else this.zoomBy(Math.exp(-Math.max(-25, Math.min(25, forced ? dy : dy / 4)) / 120), this.#local(event));
  }

  #press(event) {
    if (event.button > 1) return;
    this.#pointers.set(event.pointerId, this.#local(event));
    this.dragged = false;
  }

  #drag(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last) return;
    const now = this.#local(event);
    if (!this.dragged && Math.hypot(now.x - last.x, now.y - last.y) < CANVAS_DRAG_PIXELS) return;
    this.dragged = true;
    this.element.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, now);
    const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (!other) return this.panBy(now.x - last.x, now.y - last.y);
    const distance = (point) => Math.hypot(point.x - other.x, point.y - other.y) || 1;
    this.zoomBy(distance(now) / distance(last), other);
  }
}
