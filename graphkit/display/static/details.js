// The details of the selected node, value or group.

import { button, numeral } from "./controls.js";
import { div, fill, h, svg } from "./dom.js";

/** @param {HTMLElement} el @param {Details} details @param {OnAction} onAction */
export function showDetails(el, { id, kind, title, subtitle, name, unfolded, sections }, onAction) {
  /** @type {(text: string, title: string, action: Action) => HTMLElement} */
  const offer = (text, title, action) => button(text, () => onAction({ id, ...action }), { title });
  const actions = [
    kind === "group" && offer(unfolded ? "Fold" : "Unfold", "Enter", { type: unfolded ? "fold" : "unfold" }),
    kind === "group" && offer("Show alone", "Show only this group", { type: "enter" }),
    kind !== "group" && offer("Focus", "Show only its neighbourhood", { type: "focus" }),
    offer("Trace ↑", "Highlight what feeds it", { type: "trace", direction: "up" }),
    offer("Trace ↓", "Highlight what it feeds", { type: "trace", direction: "down" }),
  ];
  const names = [div("gk-details-title", title), name && name !== title && div("gk-details-name", breakable(name))];
  const header = h("header", {}, names, div("gk-hint", subtitle), div("gk-details-actions", actions));
  el.classList.add("gk-details");
  fill(el, header, ...sections.map((one) => section(one, onAction)));
}

/** @param {Section} section @param {OnAction} onAction */
export function section({ title, rows = [], text, alert, histogram, collapsed }, onAction) {
  const lead = [alert && div("gk-alert", alert), histogram && chart(histogram), text && div("gk-prose", text)];
  const table = div("gk-rows", ...rows.map((one) => row(one, onAction)));
  return h("details", { open: !collapsed }, h("summary", {}, title), lead, table);
}

/** @param {Row} row @param {OnAction} onAction */
function row({ label, text, note, link, tone }, onAction) {
  const onclick = () => onAction({ type: "reveal", id: link });
  const content = link
    ? h("button", { class: "gk-row-link", "data-tone": tone, onclick }, breakable(text))
    : breakable(text);
  return [
    label && div(tone ? `gk-row-label gk-tone-${tone}` : "gk-row-label", label),
    div(label ? "gk-row-text" : "gk-row-text gk-row-wide", content, note && div("gk-row-note", breakable(note))),
  ];
}

/** Lets a long name or shape wrap between its parts. */
const breakable = (/** @type {string} */ text) => text.split(/(?<=[/,*[])/).map((part) => [part, h("wbr")]);

function chart(/** @type {Bins} */ { counts, low, high }) {
  const most = Math.max(...counts);
  const bars = counts.map((count, bin) => {
    const height = count && Math.max(1.5, (50 * count) / most);
    return svg("rect", { x: bin + 0.08, y: 50 - height, width: 0.84, height }, svg("title", {}, numeral(count)));
  });
  const plot = svg("svg", { viewBox: `0 0 ${counts.length} 50`, preserveAspectRatio: "none", role: "img" }, bars);
  return h("figure", { class: "gk-histogram" }, plot, h("figcaption", {}, h("span", {}, low), h("span", {}, high)));
}
