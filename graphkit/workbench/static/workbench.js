// The entry of the workbench. One view of it lays out the panels, which reach the kernel and each other through it.

import { Channel } from "../../display/static/channel.js";
import { button, iconButton } from "../../display/static/controls.js";
import { closest, div, fill, h, handleKey, markLive } from "../../display/static/dom.js";
import { Drawer } from "./drawer.js";
import { openForm } from "./files.js";
import { strong } from "./parts.js";
import { SidePanel } from "./side.js";
import { Stage } from "./stage.js";
import { Status } from "./status.js";
import { Toolbar } from "./toolbar.js";
/** @import { Progress } from "./status.js" */

export class Workbench {
  #dialog = /** @type {{ el: Element, alertHost: Element, opener: HTMLElement | null } | null} */ (null);
  #selectedId = /** @type {Id | undefined} */ (undefined);
  el = h("div", { class: "gkw", tabindex: -1, role: "region", "aria-label": "graphkit workbench" });
  status = new Status(this.el);
  toolbar = new Toolbar(this);
  stage = new Stage(this);
  side = new SidePanel(this);
  drawer = new Drawer(this);
  desk = div("gkw-desk", div("gkw-main", this.stage.el, this.side.el), this.drawer.el);
  #welcome = div("gkw-welcome");

  /** @param {WidgetModel<WorkbenchState>} model @param {HTMLElement} parent */
  constructor(model, parent) {
    this.model = model;
    this.channel = new Channel(model, parent);
    this.#selectedId = this.selection?.details.id;
    this.el.onkeydown = (event) => this.#onKey(event);
    this.el.onfullscreenchange = () => this.el.classList.toggle("gk-fills-screen", this.el.matches(":fullscreen"));
    parent.append(fill(this.el, this.toolbar.el, this.status.el, this.#welcome, this.desk));
    model.on("change:_summary", () => this.#preserveFocus(() => this.#showSummary()));
    model.on("change:_picture change:_markups", () => this.#showPicture());
    model.on("change:_selection", () => this.#preserveFocus(() => this.#showSelection()));
    this.#showSummary();
    this.#showPicture();
    this.#showSelection();
  }

  get summary() {
    return this.model.get("_summary");
  }

  get selection() {
    return this.model.get("_selection");
  }

  #showSummary() {
    const { summary } = this;
    this.toolbar.update(summary);
    this.desk.hidden = !summary.model;
    fill(this.#welcome, !summary.model && openForm(this)).hidden = Boolean(summary.model);
    if (summary.model) for (const panel of [this.stage, this.side, this.drawer]) panel.update(summary);
  }

  #showPicture() {
    const picture = this.model.get("_picture");
    if (picture) this.stage.show(picture, this.model.get("_markups"));
  }

  #showSelection() {
    this.side.showSelection();
    if (this.selection?.details.id !== this.#selectedId) this.drawer.followSelection();
    this.#selectedId = this.selection?.details.id;
  }

  /** A redrawn panel drops its focused button. Were the focus to fall to the page, keys would go to JupyterLab. */
  #preserveFocus(/** @type {() => void} */ redraw) {
    const focused = () => this.el.contains(document.activeElement) && !document.activeElement?.matches(":disabled");
    const hadFocus = focused();
    redraw();
    if (hadFocus && !(focused() && document.activeElement?.checkVisibility())) this.el.focus({ preventScroll: true });
  }

  // Reaching the kernel. Each of these gives undefined after showing an error.

  /** @template T @param {string} label @param {(progress: Progress) => Promise<T>} work @param {() => void} [stop] */
  async #attempt(label, work, stop) {
    try {
      return await this.status.during(label, work, stop);
    } catch (failure) {
      if (/** @type {Failure} */ (failure).interrupted) return void this.status.tell("Stopped.");
      const host = this.#dialog?.alertHost ?? (this.summary.model ? this.side.alertPlace() : this.#welcome);
      this.status.fail(/** @type {Failure} */ (failure), host);
    }
  }

  /** Leaves notices and errors standing. @template {keyof Requests} K @param {K} name @param {Args<K>} args */
  look(name, args) {
    return this.#attempt("Working", () => this.channel.request(name, args));
  }

  /** @param {string} label @param {(progress: Progress) => Promise<unknown>} work @param {() => void} [stop] */
  async task(label, work, stop) {
    this.status.clear();
    /** @type {Outcome | undefined} */
    const outcome = await this.#attempt(label, async (progress) => (await work(progress)) ?? {}, stop);
    const undo = Boolean(outcome?.stepped) && button("Undo", () => this.move(-1), { kind: "link" });
    if (outcome?.notice) this.status.tell(outcome.notice, undo);
    if (outcome?.tab) this.drawer.open(outcome.tab);
    return outcome;
  }

  /** @template {keyof Requests} K @param {K} name @param {Args<K>} args */
  run(name, args, label = "Working") {
    return this.task(label, () => this.channel.request(name, args));
  }

  /** For what runs the model: it shows its progress, and can be stopped.
   * @template {keyof Requests} K @param {K} name @param {Args<K>} args @param {string} label */
  start(name, args, label) {
    const ask = (/** @type {Progress} */ progress) =>
      this.channel.request(name, args, [], (fraction) => progress(label, fraction));
    return this.task(label, ask, () => this.look("stop", {}));
  }

  // What the panels ask for

  /** @type {AskTensor} */
  askTensor = (args) => {
    const ask = () => this.channel.request("tensor", args);
    return this.status.during("Reading the value", ask, () => this.look("stop", {}));
  };

  async act(/** @type {Action} */ action) {
    const done = await this.run("act", { action }, "Drawing");
    if (done && action.type === "select" && action.id) this.side.open("Node");
  }

  async reveal(/** @type {Id} */ id, { inspect = false } = {}) {
    if (!(await this.run("act", { action: { type: "reveal", id } }, "Drawing")) || !inspect) return;
    this.side.open("Node");
    this.stage.canvas?.focus();
  }

  /** Without a name, every safe repair. @param {string | null} name @param {ByKey<string>} options */
  async apply(name, options = {}, preview = false, runsModel = false) {
    const [args, label] = [{ name, options, preview }, name ? `Running ${name}` : "Fixing"];
    await (runsModel ? this.start("apply", args, label) : this.run("apply", args, label));
    if (preview && this.summary.preview) this.drawer.openKind("changes");
  }

  move(/** @type {number} */ by) {
    this.run("move", { by }, by < 0 ? "Undoing" : "Redoing");
  }

  toggleFullScreen() {
    const toggle = () => (this.el.matches(":fullscreen") ? document.exitFullscreen() : this.el.requestFullscreen());
    this.task("Resizing", toggle);
  }

  showCompareDialog() {
    this.showDialog("Compare with another model", openForm(this, { compare: true }));
  }

  /** Covers this workbench only, not the notebook. @param {string} title @param {HTMLElement} content */
  showDialog(title, content) {
    const [alertHost, close] = [h("div"), iconButton("close", "Close", () => this.closeDialog())];
    const box = h("div", { class: "gkw-dialog", role: "dialog", "aria-label": title, tabindex: -1 });
    const el = div("gkw-backdrop", fill(box, h("header", {}, strong(title), close), alertHost, content));
    el.onpointerdown = ({ target }) => void (target === el && this.closeDialog());
    this.#dialog = { el, alertHost, opener: /** @type {HTMLElement | null} */ (document.activeElement) };
    this.toolbar.el.inert = this.desk.inert = true;
    this.el.append(el);
    box.focus({ preventScroll: true });
  }

  closeDialog() {
    this.toolbar.el.inert = this.desk.inert = false;
    this.#dialog?.opener?.focus({ preventScroll: true });
    this.#dialog?.el.remove();
    this.#dialog = null;
  }

  #onKey(/** @type {KeyboardEvent} */ event) {
    event.stopPropagation();
    if (event.defaultPrevented) return;
    if (this.#dialog) return handleKey(event, { escape: () => this.closeDialog() });
    if (!this.summary.model || event.altKey || closest(event, "textarea, select, input:not([type=checkbox])")) return;
    const withControl = { z: () => this.move(event.shiftKey ? 1 : -1), y: () => this.move(1) };
    const escape = this.summary.preview && (() => this.run("end_preview", { accept: false }));
    const plain = { "/": () => this.toolbar.search.focus(), f: () => this.stage.canvas?.fit(), escape };
    handleKey(event, event.ctrlKey || event.metaKey ? withControl : plain);
  }
}

/** @param {{ model: WidgetModel<WorkbenchState>, el: HTMLElement }} widget */
function render({ model, el }) {
  markLive(el, model);
  const { stage, status } = new Workbench(model, el);
  return () => [stage, status].forEach((part) => part.destroy());
}

export default { render };
