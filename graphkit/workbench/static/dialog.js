// A form that covers one workbench, not the notebook.

import { iconButton } from "../../display/static/controls.js";
import { all, div, fill, h } from "../../display/static/dom.js";
import { strong } from "./parts.js";

export class Dialog {
  alertHost = h("div");
  #opener = /** @type {HTMLElement | null} */ (document.activeElement);
  #covered;
  #backdrop;

  /** @param {HTMLElement} root @param {string} title @param {HTMLElement} content @param {() => void} onDismiss */
  constructor(root, title, content, onDismiss) {
    const header = h("header", {}, strong(title), iconButton("close", "Close", onDismiss));
    const box = h("div", { class: "gkw-dialog", role: "dialog", "aria-label": title, tabindex: -1 });
    this.#backdrop = div("gkw-backdrop", fill(box, header, this.alertHost, content));
    this.#backdrop.onmousedown = ({ target }) => {
      if (target === this.#backdrop && !holdsTyping(box)) onDismiss();
    };
    this.#covered = /** @type {HTMLElement[]} */ (all(root, ":scope > :not(.gkw-status-layer)"));
    for (const el of this.#covered) el.inert = true;
    root.append(this.#backdrop);
    box.focus({ preventScroll: true });
  }

  close() {
    for (const el of this.#covered) el.inert = false;
    this.#opener?.focus({ preventScroll: true });
    this.#backdrop.remove();
  }
}

/** A stray click must not discard it. */
function holdsTyping(/** @type {Element} */ box) {
  const fields = /** @type {HTMLInputElement[]} */ (all(box, "textarea, input[type=text]"));
  return fields.some((field) => field.value !== field.defaultValue);
}
