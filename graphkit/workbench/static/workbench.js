// One view of a workbench: it lays out the parts, and is what they call to reach the kernel and each other.

class WorkbenchView {
  #dialog = null;

  constructor(model, el) {
    this.model = model;
    this.channel = new Channel(model, el);
    this.el = h("div", {
      class: "gkw",
      tabindex: "-1",
      role: "region",
      "aria-label": "graphkit workbench",
      onkeydown: (event) => this.#onKey(event),
      onfullscreenchange: () => this.stage.canvas && (this.stage.canvas.wheelZooms = this.isFullScreen),
    });
    this.status = new Status(this.el);
    this.toolbar = new Toolbar(this);
    this.stage = new Stage(this);
    this.side = new SidePanel(this);
    this.drawer = new Drawer(this);
    this.desk = h(
      "div",
      { class: "gkw-desk" },
      h("div", { class: "gkw-main" }, this.stage.el, this.side.el),
      this.drawer.el,
    );
    this.welcome = h("div", { class: "gkw-welcome" });
    this.el.append(this.toolbar.el, this.status.el, this.welcome, this.desk);
    el.append(this.el);
    model.on("change:_summary", () => this.#keepingFocus(() => this.#showSummary()));
    model.on("change:_picture change:_markups", () => this.#showPicture());
    model.on("change:_selection", () => this.#keepingFocus(() => this.#showSelection()));
    this.#showSummary();
    this.#showPicture();
    this.#showSelection();
  }

  get summary() {
    return this.model.get("_summary");
  }

  get isFullScreen() {
    return document.fullscreenElement === this.el;
  }

  #showSummary() {
    const { summary } = this;
    this.toolbar.update(summary);
    this.desk.hidden = !summary.model;
    this.welcome.hidden = Boolean(summary.model);
    fill(this.welcome, !summary.model && openForm(this));
    if (summary.model) for (const part of [this.stage, this.side, this.drawer]) part.update(summary);
  }

  #showPicture() {
    const picture = this.model.get("_picture");
    if (picture) this.stage.show(picture, this.model.get("_markups"));
  }

  #showSelection() {
    const selection = this.model.get("_selection");
    const item = selection?.details.id ?? null;
    this.side.select(selection);
    if (this.selected !== undefined && item !== this.selected) this.drawer.followSelection();
    this.selected = item;
  }

  /** A redrawn panel drops its focused button. Were the focus to fall to the page, keys would go to JupyterLab. */
  #keepingFocus(redraw) {
    const focused = () => this.el.contains(document.activeElement) && !document.activeElement.disabled;
    const hadFocus = focused();
    redraw();
    if (hadFocus && !(focused() && document.activeElement.checkVisibility())) this.el.focus({ preventScroll: true });
  }

  // Reaching the kernel. Each of these gives null after showing an error, and otherwise something true.

  async #attempt(label, work) {
    try {
      return (await this.status.during(label, work)) ?? true;
    } catch (error) {
      this.status.fail(error, this.#dialog?.alertHost ?? (this.summary.model ? this.side.alertPlace() : this.welcome));
      return null;
    }
  }

  /** Fetches something to show, and leaves notices and errors standing. */
  look(name, args = {}) {
    return this.#attempt("Working", () => this.channel.request(name, args));
  }

  async task(label, work) {
    this.status.clear();
    const answer = await this.#attempt(label, work);
    if (answer?.notice)
      this.status.tell(answer.notice, answer.stepped && button("Undo", () => this.move(-1), { kind: "link" }));
    return answer;
  }

  run(name, args = {}, label = "Working") {
    return this.task(label, () => this.channel.request(name, args));
  }

  // What the parts ask for

  async act(action) {
    const done = await this.run("act", { action }, "Drawing");
    if (done && action.type === "select" && action.id) this.side.open("node");
  }

  async reveal(item, { inspect = false } = {}) {
    if (!(await this.run("reveal", { item }, "Drawing")) || !inspect) return;
    this.side.open("node");
    this.stage.canvas?.focus();
  }

  /** Without a name, every safe repair. */
  async apply(name, options = {}, preview = false) {
    await this.run("apply", { name, options, preview }, name ? `Running ${name}` : "Fixing");
    if (preview && this.summary.preview) this.drawer.open("changes");
  }

  async lower() {
    if (await this.run("lower", {}, "Converting")) this.drawer.open("counterparts");
  }

  verify() {
    this.drawer.open("verify");
    const seed = Math.max(0, Math.trunc(this.drawer.pages.verify.seed.valueAsNumber) || 0);
    return this.run("verify", { seed }, "Running both models");
  }

  move(by) {
    return this.run("move", { by }, by < 0 ? "Undoing" : "Redoing");
  }

  toggleFullScreen() {
    return this.task("Resizing", () => (this.isFullScreen ? document.exitFullscreen() : this.el.requestFullscreen()));
  }

  showCompareDialog() {
    this.showDialog("Compare with another model", openForm(this, { compare: true }));
  }

  /** Covers this workbench only; the rest of the notebook stays in reach. */
  showDialog(title, content) {
    const alertHost = h("div", {});
    const header = h(
      "header",
      {},
      h("strong", {}, title),
      iconButton("close", "Close", () => this.closeDialog()),
    );
    const box = h(
      "div",
      { class: "gkw-dialog", role: "dialog", "aria-label": title, tabindex: "-1" },
      header,
      alertHost,
      content,
    );
    const el = h(
      "div",
      { class: "gkw-backdrop", onpointerdown: (event) => event.target === el && this.closeDialog() },
      box,
    );
    this.#dialog = { el, alertHost, opener: document.activeElement };
    this.toolbar.el.inert = this.desk.inert = true;
    this.el.append(el);
    box.focus({ preventScroll: true });
  }

  closeDialog() {
    if (!this.#dialog) return;
    this.toolbar.el.inert = this.desk.inert = false;
    this.#dialog.opener.focus({ preventScroll: true });
    this.#dialog.el.remove();
    this.#dialog = null;
  }

  #onKey(event) {
    event.stopPropagation();
    if (event.defaultPrevented) return;
    const action = this.#shortcut(event);
    if (!action) return;
    event.preventDefault();
    action();
  }

  #shortcut({ key, target, ctrlKey, metaKey, shiftKey, altKey }) {
    if (this.#dialog) return key === "Escape" && (() => this.closeDialog());
    if (!this.summary.model || altKey || target.matches("textarea, select, input:not([type=checkbox])")) return null;
    const withControl = { z: () => this.move(shiftKey ? 1 : -1), y: () => this.move(1) };
    const plain = {
      "/": () => this.toolbar.search.focus(),
      f: () => this.stage.canvas?.fit(),
      escape: this.summary.preview && (() => this.run("end_preview", { accept: false })),
    };
    return (ctrlKey || metaKey ? withControl : plain)[key.toLowerCase()];
  }

  destroy() {
    this.stage.destroy();
    this.status.destroy();
  }
}

export default {
  render({ model, el }) {
    markLive(el, model);
    const view = new WorkbenchView(model, el);
    return () => view.destroy();
  },
};
