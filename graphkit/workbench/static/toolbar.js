// The top row: what is open, search, undo and redo, files, and the side panel's tabs.

import { icon, iconButton } from "../../display/static/controls.js";
import { div, h, span } from "../../display/static/dom.js";
import { SearchBox } from "../../display/static/search.js";
import { exportForm, openForm } from "./files.js";
import { Panel, row } from "./parts.js";

/** @type {typeof iconButton} */
const fileButton = (symbol, label, onclick, title) =>
  iconButton(symbol, label, onclick, title, span("gk-wide-only", label));

export class Toolbar extends Panel {
  search = new SearchBox(
    (query) => this.bench.look("search", { query }),
    (id) => this.bench.reveal(id, { inspect: true }),
    () => this.bench.stage.canvas?.focus(),
  );
  #searchHost = div("gkw-search", this.search.el);
  #name = h("strong", { class: "gkw-name" });
  #facts = span("gkw-facts");
  #undo = iconButton("undo", "Undo", () => this.bench.move(-1), "Undo (Ctrl+Z)");
  #redo = iconButton("redo", "Redo", () => this.bench.move(1), "Redo (Ctrl+Shift+Z)");
  #actions = row(
    [this.#undo, this.#redo],
    fileButton("open", "Open", () => this.bench.showDialog("Open a model", openForm(this.bench)), "Open another model"),
    fileButton("compare", "Compare", () => this.bench.showCompareDialog(), "Compare with another model"),
    fileButton("export", "Export", () => this.bench.showDialog("Export", exportForm(this.bench)), "Save or download"),
    document.fullscreenEnabled && iconButton("expand", "Full screen", () => this.bench.toggleFullScreen()),
  );
  #controls = [this.#searchHost, this.#actions, this.bench.side.tabs.el];
  el = div("gkw-toolbar", icon("logo"), div("gkw-title", this.#name, this.#facts), this.#controls);

  update(/** @type {Summary} */ { model, steps, position }) {
    this.#name.textContent = this.#name.title = model?.name ?? "graphkit";
    this.#facts.textContent = this.#facts.title = model?.facts.join(" · ") ?? "No model yet";
    for (const el of this.#controls) el.hidden = !model;
    if (!model) return;
    this.#undo.disabled = position === 0;
    this.#redo.disabled = position === steps.length - 1;
  }
}
