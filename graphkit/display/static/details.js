// The details of the selected node, value or group.

import { button, sizeField } from "./controls.js";
import { breakable, div, fill, h } from "./dom.js";
import { histogramOf, TensorView } from "./tensor.js";

/** Without `ask`, as on a page with no kernel, there are no slices.
 * @param {HTMLElement} el @param {Details} details @param {OnAction} onAction @param {AskTensor} [ask] */
export function showDetails(el, { id, kind, title, subtitle, name, unfolded, sections }, onAction, ask) {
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
  if (el.dataset.shown !== id) el.scrollTop = 0;
  el.dataset.shown = id;
  fill(el, header, ...sections.map((one) => section(one, onAction, ask)));
}

/** @param {Section} section @param {OnAction} onAction @param {AskTensor} [ask] */
export function section({ title, rows = [], text, alert, histogram, collapsed, ...more }, onAction, ask) {
  const lead = [alert && div("gk-alert", alert), histogram && histogramOf(histogram), text && div("gk-prose", text)];
  const table = div("gk-rows", ...rows.map((one) => row(one, onAction)));
  const sizes = [sizesPart(more, onAction, Boolean(ask)), more.remark && div("gk-hint", breakable(more.remark))];
  return h("details", { open: !collapsed }, h("summary", {}, title), lead, table, tensorPart(more, ask), sizes);
}

/** Each size leads to the node that it comes from. @param {Sizes} sizes @param {OnAction} onAction @param {boolean} live */
function sizesPart({ sizes = [], editable }, onAction, live) {
  return sizes.map(({ text, link, origin, number }) => {
    const onclick = () => onAction({ type: "reveal", id: link });
    const name = h("button", { class: "gk-row-link", title: "Go to where it comes from", onclick }, text);
    return div(
      "gk-size",
      name,
      live && editable && sizeField(text, number, onAction),
      div("gk-hint", breakable(origin)),
    );
  });
}

/** @param {Numbers} numbers @param {AskTensor} [ask] */
function tensorPart({ about, faults, figures, tensor }, ask) {
  return [
    about && div("gk-row-note", breakable(about)),
    faults && div("gk-tone-error", faults),
    figures && div("gk-figures", ...figures.map(([label, text]) => h("div", {}, h("span", {}, label), text))),
    tensor && ask && new TensorView(tensor.item, ask, tensor.eager).el,
  ];
}

/** @param {Row} row @param {OnAction} onAction */
function row({ label, text, note, link, tone }, onAction) {
  const onclick = () => onAction({ type: "reveal", id: link });
  const content = link
    ? h("button", { class: "gk-row-link", "data-tone": tone, onclick }, breakable(text))
    : breakable(text);
  return [
    label && div(tone ? `gk-row-label gk-tone-${tone}` : "gk-row-label", label),
    div(
      label ? "gk-row-text" : `gk-row-text gk-row-wide ${tone ? "gk-row-alarm" : ""}`,
      content,
      note && div("gk-row-note", breakable(note)),
    ),
  ];
}
