// The small parts that the panels are made of.

import { button, numeral } from "../../display/static/controls.js";
import { breakable, div, fill, h, handleKey, setAttributes, span } from "../../display/static/dom.js";
/** @import { Attributes, Child } from "../../display/static/dom.js" */

/** Fields of a panel may use `this.bench`, through which it reaches the kernel and the other panels. */
export class Panel {
  constructor(/** @type {import("./workbench.js").Workbench} */ bench) {
    this.bench = bench;
  }
}

export const row = (/** @type {Child[]} */ ...children) => div("gkw-row", children);
export const spacer = () => span("gkw-spacer");
export const heading = (/** @type {string} */ text) => div("gkw-heading", text);
export const hint = (/** @type {Child[]} */ ...children) => h("p", { class: "gk-hint" }, children);
export const strong = (/** @type {string} */ text) => h("strong", {}, text);
export const code = (/** @type {string} */ text) => h("code", {}, text);
export const pill = (/** @type {string} */ status) => h("span", { class: "gkw-status", "data-status": status }, status);

/** @type {(text: string, tone?: string) => HTMLElement} */
export const badge = (text, tone) => h("span", { class: "gkw-badge", "data-tone": tone }, text);

/** @type {(text: string, control: HTMLElement) => HTMLElement} */
export const labelled = (text, control) => h("label", { class: "gkw-labelled" }, h("span", {}, text), control);

/** @type {(count: number, noun: string) => string} */
export const plural = (count, noun) => `${numeral(count)} ${noun}${count === 1 ? "" : "s"}`;

export function textField(/** @type {Attributes} */ attributes) {
  return h("input", { type: "text", class: "gk-field", spellcheck: "false", autocomplete: "off", ...attributes });
}

/** @param {() => void} onSubmit @param {Child[]} children */
export function form(onSubmit, ...children) {
  const el = h("form", { class: "gkw-form", onsubmit: (event) => event.preventDefault() }, children);
  el.addEventListener("submit", () => onSubmit());
  return el;
}

export function submitButton(/** @type {string} */ label, disabled = false) {
  return button(label, null, { kind: "primary", disabled });
}

export function changeList(/** @type {Step} */ { changes, more }) {
  const items = changes.map((change) => h("li", {}, breakable(change)));
  return h("ul", { class: "gkw-changes" }, items, more > 0 && h("li", {}, `and ${numeral(more)} more`));
}

/** A status never shows without its warning and its caveats, nor in green beside a warning.
 * @param {Verdict} verdict @param {Child} before @param {Child} after */
export function verdictLines({ status, warning, caveats }, before, after = null) {
  const mark = setAttributes(pill(status), { "data-warned": Boolean(warning) });
  const lines = [warning && strong(warning), [before, mark, after], ...caveats];
  return lines.map((line) => line && h("div", {}, line));
}

/** @typedef {{ name: string, label: Child }} TabLabel */

/** A row of tabs, or with the class "gkw-segments" a switch. */
export class Tabs {
  buttons = /** @type {Map<string, HTMLButtonElement>} */ (new Map());

  /** @param {string} title @param {TabLabel[]} tabs @param {(name: string) => void} onChoose */
  constructor(title, tabs, onChoose, className = "gkw-tabs") {
    this.onChoose = onChoose;
    this.el = h("div", { class: className, role: "tablist", "aria-label": title });
    const arrows = { arrowleft: () => this.#step(-1), arrowright: () => this.#step(1) };
    this.el.onkeydown = (event) => handleKey(event, arrows);
    this.offer(tabs);
  }

  offer(/** @type {TabLabel[]} */ tabs) {
    if (tabs.map(({ name }) => name).join() === [...this.buttons.keys()].join()) return;
    const known = this.buttons;
    this.buttons = new Map(tabs.map((tab) => [tab.name, known.get(tab.name) ?? this.#button(tab)]));
    fill(this.el, ...this.buttons.values());
  }

  #button(/** @type {TabLabel} */ { name, label }) {
    return h("button", { type: "button", role: "tab", onclick: () => this.onChoose(name) }, label, badge(""));
  }

  mark(/** @type {string | null} */ current) {
    for (const [name, tab] of this.buttons) {
      setAttributes(tab, { "aria-selected": name === current, tabindex: name === current || !current ? 0 : -1 });
    }
  }

  /** @param {string} name @param {number} count */
  count(name, count, tone = "") {
    this.buttons.get(name)?.lastChild?.replaceWith(badge(count > 999 ? "999+" : `${count || ""}`, tone));
  }

  #step(/** @type {number} */ by) {
    const enabled = [...this.buttons.values()].filter((tab) => !tab.disabled);
    const next = enabled.at((enabled.findIndex((tab) => tab === document.activeElement) + by) % enabled.length);
    next?.focus();
    next?.click();
  }
}
