// The entry of the workbench. One view of it lays out the panels, which reach the kernel and each other through it.

import { Channel } from "../../display/static/channel.js";
import { button } from "../../display/static/controls.js";
import { div, fill, h } from "../../display/static/dom.js";
import { FocusKeeper } from "../../display/static/focus.js";
import { markLive } from "../../display/static/notebook.js";
import { RoomReporter, watchRoom } from "../../display/static/room.js";
import { keepSaved } from "../../display/static/saved.js";
import { DoubleClickGuard } from "./clicks.js";
import { Dialog } from "./dialog.js";
import { Drawer } from "./drawer.js";
import { openForm } from "./files.js";
import { Keys } from "./keys.js";
import { SidePanel } from "./side.js";
import { Stage } from "./stage.js";
import { Status } from "./status.js";
import { Toolbar } from "./toolbar.js";
/** @import { Progress } from "./status.js" */

/** The tabs of the closed drawer, and the canvas's legend and buttons. */
const BARS_PIXELS = 66;
const CRAMPED_PIXELS = 500;

export class Workbench {
  dialog = /** @type {Dialog | null} */ (null);
  #selectedId = /** @type {Id | undefined} */ (undefined);
  #state = -1;
  el = h("div", { class: "gkw", tabindex: -1, role: "region", "aria-label": "graphkit workbench" });
  status = new Status(this.el);
  stage = new Stage(this);
  side = new SidePanel(this);
  toolbar = new Toolbar(this);
  drawer = new Drawer(this);
  desk = div("gkw-desk", div("gkw-main", this.stage.el, this.side.el), this.drawer.el);
  reporter = new RoomReporter(
    this.desk,
    () => ({ width: this.side.widthAtOpening, height: BARS_PIXELS }),
    (action) => this.look("act", { action }),
  );
  #welcome = div("gkw-welcome");
  focus = new FocusKeeper(this.el, () => this.stage.canvas?.focus());
  #keys = new Keys(this);
  #clicks = new DoubleClickGuard(this.el);

  /** @param {WidgetModel<WorkbenchState>} model @param {HTMLElement} parent */
  constructor(model, parent) {
    this.model = model;
    this.channel = new Channel(model, parent);
    this.#keys.listen(this.el);
    this.el.onfullscreenchange = () => this.el.classList.toggle("gk-fills-screen", this.el.matches(":fullscreen"));
    parent.append(fill(this.el, this.toolbar.el, this.status.el, this.#welcome, this.desk));
    model.on("change:_summary", () => this.#showSummary());
    model.on("change:_picture change:_markups", () => this.#showPicture());
    model.on("change:_selection", () => this.#showSelection());
    this.#showSummary();
    this.#showSelection();
    this.#showPicture();
  }

  get summary() {
    return this.model.get("_summary");
  }

  get selection() {
    return this.model.get("_selection");
  }

  /** Too narrow for the side panel and the tables at once. */
  get isCramped() {
    return this.el.clientWidth < CRAMPED_PIXELS;
  }

  #showSummary() {
    const { summary } = this;
    if (summary.state !== this.#state) this.status.withdrawOffer();
    this.#state = summary.state;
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
    const changed = this.selection?.details.id !== this.#selectedId;
    this.side.showSelection(changed && !this.status.isBusy);
    if (changed) this.drawer.followSelection();
    this.#selectedId = this.selection?.details.id;
  }

  // Reaching the kernel. Each of these gives undefined after showing an error, or that the click was ignored.

  /** @template T @param {string} label @param {(progress: Progress) => Promise<T>} work @param {() => void} [stop] */
  async #attempt(label, work, stop) {
    try {
      return await this.status.during(label, work, stop);
    } catch (failure) {
      if (/** @type {Failure} */ (failure).interrupted) return void this.status.tell("Stopped.");
      const host = this.dialog?.alertHost ?? (this.summary.model ? this.side.alertHost : this.#welcome);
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
    this.#clicks.spent = true;
    /** @type {Outcome | undefined} */
    const outcome = await this.#attempt(label, async (progress) => (await work(progress)) ?? {}, stop);
    const undo = Boolean(outcome?.stepped) && button("Undo", () => this.move(-1), { kind: "link" });
    if (outcome?.notice) this.status.tell(outcome.notice, undo);
    if (outcome?.ignored) return;
    if (outcome) this.#keys.forgetTyping();
    if (outcome?.tab) this.drawer.suggest(outcome.tab);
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
    if (done && action.type === "select" && action.id) this.side.inspect();
  }

  async reveal(/** @type {Id} */ id, { inspect = false } = {}) {
    if (!(await this.run("act", { action: { type: "reveal", id } }, "Drawing")) || !inspect) return;
    this.side.inspect();
    this.stage.canvas?.focus();
  }

  /** Without a name, every safe repair. @param {string | null} name @param {ByKey<string>} options */
  async apply(name, options = {}, preview = false, runsModel = false) {
    const [args, label] = [{ name, options, preview }, name ? `Running ${name}` : "Fixing"];
    await (runsModel ? this.start("apply", args, label) : this.run("apply", args, label));
  }

  move(/** @type {number} */ by) {
    this.run("move", { by }, by < 0 ? "Undoing" : "Redoing");
    this.#clicks.spent = false; // Each click is one more step.
  }

  toggleFullScreen() {
    const toggle = () => (this.el.matches(":fullscreen") ? document.exitFullscreen() : this.el.requestFullscreen());
    this.task("Resizing", toggle);
  }

  showCompareDialog() {
    this.showDialog("Compare with another model", openForm(this, { compare: true }));
  }

  /** @param {string} title @param {HTMLElement} content */
  showDialog(title, content) {
    this.closeDialog();
    this.dialog = new Dialog(this.el, title, content, () => this.closeDialog());
  }

  closeDialog() {
    this.dialog?.close();
    this.dialog = null;
  }

  /** What the Escape key closes, when no control has a use for it. */
  escape() {
    if (this.summary.preview) this.run("end_preview", { accept: false });
    else if (this.drawer.isOpen) this.drawer.close();
    else this.side.close();
  }
}

/** @param {{ model: WidgetModel<WorkbenchState>, el: HTMLElement }} widget */
function render({ model, el }) {
  markLive(el, model);
  const { stage, status, focus, reporter } = new Workbench(model, el);
  const room = watchRoom(el);
  return () => [stage, status, focus, room, reporter].forEach((part) => part.destroy());
}

export default { initialize: keepSaved, render };
