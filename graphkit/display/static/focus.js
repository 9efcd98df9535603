// Keeps the keyboard's focus in a view whose controls are redrawn. Were it to fall to the page, keys would go astray.

import { all, captionOf } from "./dom.js";

export class FocusKeeper {
  /** The focused element and those around it, innermost first; empty once the user has gone elsewhere. */
  #path = /** @type {HTMLElement[]} */ ([]);
  #changes = new MutationObserver(() => this.#restore());
  #listening = new AbortController();

  /** @param {HTMLElement} root @param {() => void} fallBack focuses what stands in for a control that is gone */
  constructor(root, fallBack) {
    this.root = root;
    this.fallBack = fallBack;
    const options = { capture: true, signal: this.#listening.signal };
    document.addEventListener("focusin", (event) => this.#follow(event), options);
    document.addEventListener("pointerdown", (event) => event.composedPath().includes(root) || this.#follow(), options);
    // Between leaving one control and reaching the next, the focus only seems to be lost.
    root.addEventListener("blur", ({ relatedTarget }) => relatedTarget && this.#follow(), options);
    this.#changes.observe(root, { subtree: true, childList: true, attributeFilter: ["hidden", "disabled", "inert"] });
  }

  destroy() {
    this.#changes.disconnect();
    this.#listening.abort();
  }

  #follow(/** @type {Event | null} */ event = null) {
    const path = /** @type {HTMLElement[]} */ (event?.composedPath() ?? []);
    this.#path = path.slice(0, path.indexOf(this.root) + 1);
  }

  #restore() {
    const [lost, ...around] = this.#path;
    const active = document.activeElement;
    if (!lost || (active !== document.body && active !== lost) || isUsable(lost) || !isUsable(this.root)) return;
    const surroundings = around.find((el) => el.isConnected) ?? this.root;
    const twins = all(surroundings, lost.localName).filter((el) => captionOf(el) === captionOf(lost) && isUsable(el));
    if (twins.length === 1) twins[0].focus({ preventScroll: true });
    else this.fallBack();
    if (!this.root.contains(document.activeElement)) this.root.focus({ preventScroll: true });
  }
}

const isUsable = (/** @type {Element} */ el) => el.checkVisibility() && !el.matches(":disabled, [inert], [inert] *");
