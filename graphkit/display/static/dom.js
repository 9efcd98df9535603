// Builds elements. Text always becomes a text node, never markup.

/** @typedef {Node | string | false | null | undefined | Child[]} Child */
/** @typedef {{ [K in keyof HTMLElementEventMap as `on${K}`]?: (event: HTMLElementEventMap[K]) => void }} Listeners */
/** @typedef {Listeners & Record<string, unknown>} Attributes */

/** @template {keyof HTMLElementTagNameMap} K @param {K} tag @param {Attributes} attributes @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
  return fill(setAttributes(document.createElement(tag), attributes), children);
}

/** @template {keyof SVGElementTagNameMap} K @param {K} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return fill(setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), children);
}

/** @type {(className: string, ...children: Child[]) => HTMLDivElement} */
export const div = (className, ...children) => h("div", { class: className }, children);

/** @type {(className: string, ...children: Child[]) => HTMLSpanElement} */
export const span = (className, ...children) => h("span", { class: className }, children);

/** @template {Element} E @param {E} el @param {Attributes} attributes */
export function setAttributes(el, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") el.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (typeof value === "boolean" && !name.startsWith("aria-")) el.toggleAttribute(name, value);
    else if (value != null) el.setAttribute(name, String(value));
  }
  return el;
}

/** @template {Element} E @param {E} el @param {Child[]} children */
export function fill(el, ...children) {
  el.replaceChildren(...flatten(children));
  return el;
}

/** @type {(child: Child) => (Node | string)[]} */
const flatten = (child) => (Array.isArray(child) ? child.flatMap(flatten) : child ? [child] : []);

/** Lets a long name or shape wrap between its parts. */
export const breakable = (/** @type {string} */ text) =>
  text.split(/(?<=[/,*[])|(?<=\.)(?=\p{L})/u).map((part) => [part, h("wbr")]);

/** @type {(root: Element, selector: string) => (HTMLElement | SVGElement)[]} */
export const all = (root, selector) => Array.from(root.querySelectorAll(selector));

/** @type {(event: Event, selector: string) => HTMLElement | null} */
export const closest = ({ target }, selector) => (target instanceof Element ? target.closest(selector) : null);

/** Marks the rows and points that stand for the selection. @param {Element} root @param {Id | undefined} id */
export function markChosen(root, id) {
  for (const el of all(root, "[data-id]")) setAttributes(el, { "aria-current": el.dataset.id === id });
}

/** Runs a key's action, if it has one, in place of the browser's and the notebook's.
 * @param {KeyboardEvent} event @param {Record<string, (() => void) | false | null>} actions by key, in lower case */
export function handleKey(event, actions) {
  const action = actions[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  event.stopPropagation();
  action();
}

/** What a control is called, by which it is known again after a redraw. */
export const captionOf = (/** @type {Element} */ el) => el.ariaLabel ?? el.textContent;
