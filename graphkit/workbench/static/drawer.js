// The tabs under the canvas, as the summary lists them. They start closed, and ask the kernel for nothing until opened.

import { iconButton } from "../../display/static/controls.js";
import { all, div, fill, h, handleKey, setAttributes } from "../../display/static/dom.js";
import { KINDS, VerifyTab } from "./drawer-tabs.js";
import { Panel, Tabs } from "./parts.js";

export class Drawer extends Panel {
  #current = "";
  #collapsed = true;
  #hadChanges = false;
  #pages = /** @type {Map<string, InstanceType<(typeof KINDS)[TabKind]>>} */ (new Map());
  #tabs = new Tabs("Tables", [], (name) => this.#toggle(name));
  #controls = div("gkw-drawer-controls");
  #closer = iconButton("close", "Close the tables", () => this.close());
  #bar = div("gkw-drawer-bar", this.#tabs.el, div("gkw-drawer-end", this.#controls, this.#closer));
  #body = h("div", { class: "gkw-drawer-body", role: "tabpanel" });
  /** @type {HTMLElement} */
  el = h("section", { class: "gkw-drawer" }, this.#splitter(), this.#bar, this.#body);

  get isOpen() {
    return !this.#collapsed;
  }

  #toggle(/** @type {string} */ name) {
    if (this.isOpen && name === this.#current) this.close();
    else this.open(name);
  }

  close() {
    this.#show(true);
  }

  /** Turns to a tab with news. While the drawer is closed it only marks the tab. */
  suggest(/** @type {string} */ name) {
    this.#current = name;
    this.#tabs.buttons.get(name)?.classList.add("gkw-news");
    this.#show(this.#collapsed, true);
  }

  open(/** @type {string} */ name) {
    this.#current = name;
    if (this.bench.isCramped) this.bench.side.close();
    return this.#show(false, true);
  }

  async openKind(/** @type {TabKind} */ kind, { focus = false } = {}) {
    await this.open(this.#nameOf(kind));
    if (focus) all(this.#body, "tbody input")[0]?.focus();
  }

  #nameOf = (/** @type {TabKind} */ kind) => this.bench.summary.tabs.find((tab) => tab.kind === kind)?.name ?? "";

  verify() {
    this.openKind("verify");
    const page = this.#pages.get(this.#current);
    if (page instanceof VerifyTab) page.verify();
  }

  /** The before/after table is there once there is a "before", and takes the place of the plain table of values. */
  update(/** @type {Summary} */ { tabs, default_tab, baseline, preview }) {
    const [hadChanges, hasChanges] = [this.#hadChanges, baseline.exists || Boolean(preview)];
    this.#hadChanges = hasChanges;
    this.#tabs.offer(tabs.filter(({ kind }) => hasChanges || kind !== "changes"));
    for (const { name, warnings } of tabs) this.#tabs.count(name, warnings, "warning");
    if (!this.#tabs.buttons.has(this.#current)) this.#current = default_tab;
    if (hasChanges && !hadChanges && this.#current === default_tab) this.suggest(this.#nameOf("changes"));
    else this.#show(this.#collapsed);
  }

  followSelection() {
    if (this.#current !== this.#nameOf("code")) this.#show(this.#collapsed, true);
  }

  async #show(/** @type {boolean} */ collapsed, follow = false) {
    this.#collapsed = this.el.classList.toggle("gkw-collapsed", collapsed);
    this.#tabs.mark(collapsed ? null : this.#current);
    const tab = this.bench.summary.tabs.find(({ name }) => name === this.#current);
    if (collapsed || !tab) return;
    this.#tabs.buttons.get(tab.name)?.classList.remove("gkw-news");
    const page = this.#pages.get(tab.name) ?? new KINDS[tab.kind](this.bench, tab);
    this.#pages.set(tab.name, page);
    if (page.el.parentElement !== this.#body) {
      fill(this.#body, page.el).ariaLabel = tab.label;
      fill(this.#controls, page.controls);
    }
    await page.load(follow);
  }

  #splitter() {
    const resize = (/** @type {number} */ by) => {
      const height = Math.max(90, Math.min(this.el.offsetHeight + by, this.bench.desk.offsetHeight - 180));
      this.el.style.setProperty("--gkw-drawer-height", `${height}px`);
    };
    const el = h("div", {
      class: "gkw-splitter",
      role: "separator",
      tabindex: 0,
      "aria-label": "Height of the tables",
    });
    return setAttributes(el, {
      onpointerdown: ({ pointerId }) => el.setPointerCapture(pointerId),
      onpointermove: ({ pointerId, y }) =>
        el.hasPointerCapture(pointerId) && resize(this.el.getBoundingClientRect().top - y),
      onkeydown: (event) => handleKey(event, { arrowup: () => resize(24), arrowdown: () => resize(-24) }),
    });
  }
}
