// A double click does what one click does. Its second half must not press whatever has slid under the pointer.

import { captionOf, closest } from "../../display/static/dom.js";

const CONTROLS = "button, a, label, input, select, textarea, summary, .gk-surface";
const TOGGLES = "[aria-pressed], [aria-expanded], [role=tab]";

export class DoubleClickGuard {
  /** Whether the first click has started something that should happen only once. */
  spent = false;
  #first = /** @type {HTMLElement | null} */ (null);

  constructor(/** @type {HTMLElement} */ root) {
    for (const type of /** @type {const} */ (["mousedown", "click", "dblclick"])) {
      root.addEventListener(type, (event) => this.#sift(event), { capture: true });
    }
  }

  #sift(/** @type {MouseEvent} */ event) {
    const control = closest(event, CONTROLS) ?? closest(event, "*");
    if (event.type === "mousedown" && event.detail === 1) [this.#first, this.spent] = [control, false];
    if (event.detail < 2 || !control || this.#repeats(control)) return;
    event.preventDefault();
    event.stopPropagation();
  }

  /** Zooming and paging go on at any speed, also where each click redraws the button. */
  #repeats(/** @type {HTMLElement} */ control) {
    if (!control.matches("button")) return control === this.#first || Boolean(this.#first?.contains(control));
    if (this.spent || control.matches(TOGGLES)) return false;
    return this.#first !== null && captionOf(control) === captionOf(this.#first);
  }
}
