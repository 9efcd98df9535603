// The room that a view has in the notebook, whose pane may be any part of the window, and that a picture has in the view.

const PANE = ".jp-WindowedPanel-outer";
const SLACK = 20;
const LEAST = 380;
const RESIZING_MILLISECONDS = 250;

/** Keeps the style `--gk-room` of `el` up to date, until the result is destroyed. */
export function watchRoom(/** @type {HTMLElement} */ el) {
  let pane = /** @type {Element | null} */ (null);
  // A view is made before it is put in the notebook, and first has a size when it gets there.
  const observer = new ResizeObserver(() => requestAnimationFrame(measure));
  function measure() {
    const found = el.closest(PANE);
    if (found && found !== pane) observer.observe((pane = found));
    if (found?.clientHeight) el.style.setProperty("--gk-room", `${Math.max(LEAST, found.clientHeight - SLACK)}px`);
  }
  observer.observe(el);
  return { destroy: () => observer.disconnect() };
}

/** How many of the element's pixels are scrolled out below the notebook's pane or the window. */
export function hiddenBelow(/** @type {Element} */ el) {
  const pane = document.fullscreenElement ? null : el.closest(PANE);
  return Math.max(0, el.getBoundingClientRect().bottom - (pane?.getBoundingClientRect().bottom ?? innerHeight));
}

/** Tells the kernel how large a picture may be as the view opens, so that a panel which comes later moves nothing. */
export class RoomReporter {
  #wanted = false;
  #told = "";
  #timer = 0;
  #observer = new ResizeObserver(() => {
    clearTimeout(this.#timer);
    if (this.#told) this.#timer = setTimeout(() => this.#report(), RESIZING_MILLISECONDS);
    else this.#report();
  });

  /** @param {HTMLElement} el holds the canvas and the panels
   * @param {() => { width: number, height: number }} taken by its bars and panels @param {OnAction} onAction */
  constructor(el, taken, onAction) {
    this.el = el;
    this.taken = taken;
    this.onAction = onAction;
    this.#observer.observe(el);
  }

  /** @param {AnyScene} scene @param {boolean} isNew of a model that has not been told yet */
  follow(scene, isNew = false) {
    this.#wanted = !scene.mode && scene.takes_room;
    if (isNew) this.#told = "";
    this.#report();
  }

  destroy() {
    clearTimeout(this.#timer);
    this.#observer.disconnect();
  }

  #report() {
    const taken = this.taken();
    const [width, height] = [this.el.clientWidth - taken.width, this.el.clientHeight - taken.height];
    if (!this.#wanted || width <= 0 || height <= 0 || this.#told === `${width} ${height}`) return;
    this.#told = `${width} ${height}`;
    this.onAction({ type: "room", width, height });
  }
}
