// The keys of the workbench as a whole. The canvas, the search box and the tabs have their own.

import { closest, handleKey } from "../../display/static/dom.js";
import { Panel } from "./parts.js";

const TEXT_FIELDS = "textarea, input:not([type=checkbox], [type=radio], [type=range], [type=file])";

export class Keys extends Panel {
  /** Fields with typing that no step has used yet. There Ctrl+Z undoes the typing, and elsewhere the step. */
  #typedIn = /** @type {WeakSet<EventTarget>} */ (new WeakSet());

  listen(/** @type {HTMLElement} */ root) {
    root.addEventListener("input", ({ target }) => target && this.#typedIn.add(target));
    root.addEventListener("keydown", (event) => this.#onKey(event));
  }

  forgetTyping() {
    this.#typedIn = new WeakSet();
  }

  #onKey(/** @type {KeyboardEvent} */ event) {
    const { bench } = this;
    event.stopPropagation();
    if (event.repeat && event.key === "Enter" && closest(event, "button")) event.preventDefault();
    if (event.defaultPrevented) return;
    if (bench.dialog) return handleKey(event, { escape: () => bench.closeDialog() });
    if (!bench.summary.model || event.altKey) return;
    const field = closest(event, TEXT_FIELDS);
    if (event.ctrlKey || event.metaKey) {
      if (field && this.#typedIn.has(field)) return;
      return handleKey(event, { z: () => bench.move(event.shiftKey ? 1 : -1), y: () => bench.move(1) });
    }
    if (field || closest(event, "select")) return handleKey(event, { escape: () => bench.stage.canvas?.focus() });
    handleKey(event, {
      "/": () => bench.toolbar.search.focus(),
      f: () => bench.stage.canvas?.fit(),
      escape: () => bench.escape(),
    });
  }
}
