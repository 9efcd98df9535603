// One page of a table that lies in the kernel, which also sorts and filters it.

import { latestOnly } from "../../display/static/channel.js";
import { iconButton, numeral, sizeField } from "../../display/static/controls.js";
import { all, closest, div, fill, h, handleKey, span } from "../../display/static/dom.js";
import { hint, Panel, pill, row, textField } from "./parts.js";

/** @typedef {{ empty: string, caption: HTMLElement, choose(item: Id): void, editor(row: TableRow, text: string): Node | string }} TableHost */

export class PagedTable extends Panel {
  #paging = /** @type {Paging} */ ({ start: 0, query: "", sort: null, descending: false });
  #size = 0;
  #filter = textField({ placeholder: "Filter", "aria-label": "Filter rows", oninput: () => this.#turn({}) });
  #range = span("gkw-range");
  #back = iconButton("left", "Previous page", () => this.#turn({ start: this.#paging.start - this.#size }));
  #forward = iconButton("right", "Next page", () => this.#turn({ start: this.#paging.start + this.#size }));
  controls = row(this.#filter, this.#range, this.#back, this.#forward);
  el = div("gkw-table");

  /** @param {Panel["bench"]} bench @param {string} name @param {TableHost} host */
  constructor(bench, name, host) {
    super(bench);
    this.host = host;
    /** With `follow`, turns to the selected row. */
    this.load = latestOnly(async (/** @type {boolean} */ follow) => {
      const page = await bench.look("table", { name, ...this.#paging, follow });
      if (page) this.#show(page);
      if (page && follow) this.#scrollToSelected();
    });
  }

  rewind() {
    this.#paging.start = this.el.scrollTop = 0;
  }

  #turn(/** @type {Partial<Paging>} */ changes) {
    this.rewind();
    Object.assign(this.#paging, { query: this.#filter.value }, changes);
    this.load(false);
  }

  /** Clicks go through one order, its reverse and the graph's own. @param {number} index @param {boolean} largestFirst */
  #sortBy(index, largestFirst) {
    const { sort, descending } = this.#paging;
    if (sort !== index) this.#turn({ sort: index, descending: largestFirst });
    else this.#turn(descending === largestFirst ? { descending: !descending } : { sort: null });
  }

  #show(/** @type {TablePage} */ { caption, columns, rows, start, size, matching, total }) {
    [this.#paging.start, this.#size] = [start, size];
    fill(this.host.caption, caption).title = caption;
    fill(this.#range, matching > 0 && `${numeral(start + 1)}–${numeral(start + rows.length)} of ${numeral(matching)}`);
    this.#back.disabled = start === 0;
    this.#forward.disabled = start + rows.length >= matching;
    const focusable = () => all(this.el, "button, input, tbody tr");
    const focused = focusable().findIndex((el) => el === document.activeElement);
    const head = h("thead", {}, h("tr", {}, ...columns.map((column, index) => this.#heading(column, index))));
    const body = h("tbody", {}, ...rows.map((entry, index) => this.#row(entry, columns, index)));
    const empty = !matching && hint(total ? "No row matches." : this.host.empty);
    fill(this.el, total > 0 && h("table", {}, head, body), empty);
    focusable()[focused]?.focus({ preventScroll: true });
  }

  #scrollToSelected() {
    const [head, selected] = /** @type {HTMLElement[]} */ (all(this.el, "thead, [aria-selected=true]"));
    if (!selected) return;
    const [top, height] = [selected.offsetTop - head.offsetHeight - this.el.scrollTop, selected.offsetHeight];
    if (top < 0 || top > this.el.clientHeight - 2 * height) this.el.scrollTop += top - height;
  }

  /** @param {Column} column @param {number} index */
  #heading({ title, kind }, index) {
    const order = this.#paging.sort !== index ? "none" : this.#paging.descending ? "descending" : "ascending";
    const sorter = h(
      "button",
      { type: "button", onclick: () => this.#sortBy(index, ["count", "alarm"].includes(kind)) },
      title,
    );
    return h("th", { scope: "col", "aria-sort": order, "data-kind": kind }, sorter);
  }

  /** @param {TableRow} entry @param {Column[]} columns @param {number} index */
  #row(entry, columns, index) {
    const reveal = () => entry.item && this.host.choose(entry.item);
    const focus = (/** @type {number} */ by) => () => all(this.el, "tbody tr")[index + by]?.focus();
    const cells = columns.map(({ kind }, place) => this.#cell(entry, kind, place));
    const el = h("tr", { tabindex: index ? -1 : 0, "aria-selected": entry.selected }, cells);
    const keys = { enter: reveal, arrowdown: focus(1), arrowup: focus(-1) };
    // Revealing would draw the table anew, and with it lose the text that a drag has just selected.
    el.onclick = (event) => closest(event, "input") ?? (selectsTextIn(el) || reveal());
    el.onkeydown = (event) => closest(event, "input") ?? handleKey(event, keys);
    return el;
  }

  /** @param {TableRow} entry @param {string} kind @param {number} place */
  #cell(entry, kind, place) {
    const [value, left] = [entry.cells[place], entry.cells[place - 1]];
    const text = typeof value === "number" ? numeral(value) : (value ?? "");
    const cell = h("td", { "data-kind": kind, title: text.length > 12 ? text : "" });
    if (kind === "type_field") return fill(cell, this.host.editor(entry, text));
    if (kind === "size_field") {
      return fill(
        cell,
        sizeField(`${entry.cells[0]}`, `${value ?? ""}`, (action) => this.bench.act(action)),
      );
    }
    if (kind === "name") return fill(cell, cutInTheMiddle(text));
    if (kind === "status") return fill(cell, text && pill(text));
    // An "after" cell stands out when it differs from the "before" cell on its left.
    return fill(cell, kind === "after" && text && left !== null && left !== value ? h("mark", {}, text) : text);
  }
}

const LONGEST_TAIL = 20;

/** The style shortens the head, since it is both ends that tell paths apart. The text stays whole, to be copied. */
function cutInTheMiddle(/** @type {string} */ name) {
  const letters = [...name];
  if (letters.length <= LONGEST_TAIL + 4) return name;
  const [head, tail] = [letters.slice(0, -LONGEST_TAIL), letters.slice(-LONGEST_TAIL)];
  return [span("gkw-name-head", head.join("")), tail.join("")];
}

function selectsTextIn(/** @type {Element} */ el) {
  const selection = getSelection();
  return selection?.isCollapsed === false && el.contains(selection.anchorNode);
}
