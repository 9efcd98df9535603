// The controls that a diagram and the workbench share.

import { fill, h, svg } from "./dom.js";
/** @import { Attributes, Child } from "./dom.js" */

const ICON_PATHS = {
  logo: "M5.5 1.5h5v3h-5zM1.5 11.5h5v3h-5zM9.5 11.5h5v3h-5zM8 4.5V8M4 11.5V8h8v3.5",
  undo: "M5.5 3 2.5 6l3 3M2.5 6h7a3.5 3.5 0 0 1 0 7h-3",
  redo: "m10.5 3 3 3-3 3M13.5 6h-7a3.5 3.5 0 0 0 0 7h3",
  open: "M2 12.5v-9h4l1.5 1.5H13v2M2 12.5 4 7h10.5l-2 5.5z",
  compare: "M2 3h12v10H2zM8 1.5v13",
  export: "M8 2v8M5 7l3 3 3-3M2.5 11v2.5h11V11",
  upload: "M8 10V2M5 5l3-3 3 3M2.5 11v2.5h11V11",
  expand: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  unfold: "m5 5.5 3-3 3 3M5 10.5l3 3 3-3",
  reset: "m5 2.5 3 3 3-3M5 13.5l3-3 3 3",
  node: "M3 5h10v6H3zM8 1.5V5M8 11v3.5",
  passes: "m2.5 13.5 7.5-7.5M11.5 1.5v2M14.5 4.5h-2M13.8 2.2l-.6.6M7.5 2.5v1.2M13.5 8.5h-1.2",
  history: "M2.5 8a5.5 5.5 0 1 0 1.7-4L2.5 5.6M2.5 2.5v3.1h3.1M8 5.2V8l2 1.5",
  hidden: "M1.5 8C3 5.3 5.3 4 8 4s5 1.3 6.5 4c-1.5 2.7-3.8 4-6.5 4S3 10.7 1.5 8M3 13.5l10-11",
  swap: "M2.5 5.5h11L11 3M13.5 10.5h-11L5 13",
  close: "m4 4 8 8M12 4l-8 8",
  left: "m10 4-4 4 4 4",
  right: "m6 4 4 4-4 4",
  play: "M5 3v10l8-5z",
  ok: "M8 1.75a6.25 6.25 0 1 0 .01 0M5.2 8.2l2 2 3.6-4",
  error: "M8 1.75a6.25 6.25 0 1 0 .01 0M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4",
  warning: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.01",
  note: "M8 1.75a6.25 6.25 0 1 0 .01 0M8 7.5V11M8 5v.01",
};

/** @typedef {keyof typeof ICON_PATHS} Icon */
/** @typedef {[value: string | number, text: string][]} Options */

export function icon(/** @type {Icon} */ name) {
  const attributes = { class: `gk-icon gk-icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": true };
  return svg("svg", attributes, svg("path", { d: ICON_PATHS[name] }));
}

/** Without `onclick`, it submits its form. @param {Child} label @param {(() => void) | null} onclick
 * @param {Attributes & { kind?: "primary" | "quiet" | "link" | "plain", symbol?: Icon }} options */
export function button(label, onclick, { kind = "plain", symbol, ...attributes } = {}) {
  const own = { type: onclick ? "button" : "submit", class: `gk-button gk-${kind}`, onclick: onclick ?? undefined };
  return h("button", { ...own, ...attributes }, symbol && icon(symbol), label);
}

/** @param {Icon} symbol @param {string} label @param {() => void} onclick @param {Child} text shown beside the icon */
export function iconButton(symbol, label, onclick, title = label, text = null) {
  return button(text, onclick, { kind: "quiet", symbol, title, "aria-label": label });
}

/** @param {string} label @param {Options} options @param {(value: string) => void} [onChoose] */
export function dropdown(label, options, onChoose) {
  const select = h("select", { class: "gk-field", "aria-label": label, onchange: () => onChoose?.(select.value) });
  setOptions(select, options);
  return select;
}

/** @param {HTMLSelectElement} select @param {Options} options */
export function setOptions(select, options, chosen = options[0]?.[0]) {
  const entries = options.map(([value, text]) => h("option", { value }, text));
  fill(select, entries).value = String(chosen);
}

/** A field that gives a named size a number, or none. @param {string} size @param {string} number @param {OnAction} onAction */
export function sizeField(size, number, onAction) {
  const attributes = { type: "text", inputmode: "numeric", class: "gk-field gk-size-field", placeholder: "what if" };
  const field = h("input", { ...attributes, value: number, "aria-label": `Number for ${size}` });
  field.onchange = () => onAction({ type: "size", size, value: field.value });
  field.onkeydown = (event) => event.stopPropagation();
  return field;
}

/** An error from the kernel, which stays until it is dismissed or removed. */
export function errorBox(/** @type {Failure} */ { message, trace }) {
  const cause = trace && h("details", {}, h("summary", {}, "Traceback"), h("pre", {}, trace));
  const el = h("div", { class: "gk-alert", role: "alert" });
  const dismiss = iconButton("close", "Dismiss the error", () => el.remove());
  return fill(el, icon("error"), h("div", {}, h("p", {}, message), cause), dismiss);
}

export const inlineLabel = (/** @type {Child[]} */ ...children) => h("label", { class: "gk-check" }, children);
export const numeral = (/** @type {number} */ number) => number.toLocaleString("en-US");
