// A search field with its list of hits.

import { latestOnly } from "./channel.js";
import { numeral } from "./controls.js";
import { all, div, fill, h, handleKey, setAttributes } from "./dom.js";

const PLACEHOLDER = "Find a name, module, operator or shape";
const TYPING_MILLISECONDS = 120;

export class SearchBox {
  #hits = /** @type {Hits["hits"]} */ ([]);
  /** The text that the hits are for. */
  #answered = "";
  /** The text on which Enter was pressed before its hits had come. */
  #entered = /** @type {string | null} */ (null);
  #search;
  #current = 0;
  #timer = 0;
  #input = h("input", { type: "search", placeholder: PLACEHOLDER, "aria-label": "Search", spellcheck: "false" });
  #list = h("div", { class: "gk-hits", role: "listbox", hidden: true, onmousedown: (event) => event.preventDefault() });
  el = div("gk-search", this.#input, this.#list);

  /** @param {(query: string) => Promise<Hits | undefined>} find @param {(id: Id) => void} onChoose
   * @param {() => void} onLeave moves the focus elsewhere */
  constructor(find, onChoose, onLeave) {
    this.onChoose = onChoose;
    this.onLeave = onLeave;
    this.#search = latestOnly(async () => {
      const query = this.#input.value;
      this.#show(query, await find(query));
    });
    setAttributes(this.#input, {
      oninput: () => {
        clearTimeout(this.#timer);
        this.#entered = null;
        this.#timer = setTimeout(this.#search, TYPING_MILLISECONDS);
      },
      onfocus: () => this.#input.value && this.#refresh(),
      onblur: () => (this.#list.hidden = true),
      onkeydown: (event) => this.#key(event),
    });
  }

  focus() {
    this.#input.focus();
    this.#input.select();
  }

  /** The model may have changed since the hits were found. */
  #refresh() {
    this.#answered = "";
    this.#search();
  }

  /** @param {string} query @param {Hits | undefined} found */
  #show(query, found) {
    if (!found || query !== this.#input.value) return;
    const { total, hits } = found;
    this.#hits = hits;
    this.#answered = query;
    const rows = hits.map(({ title, detail }, index) => {
      const onclick = () => this.#choose(index);
      return h("div", { class: "gk-hit", role: "option", onclick }, h("div", {}, title), div("gk-hint", detail));
    });
    const count = total > hits.length ? `The first ${hits.length} of ${numeral(total)}` : `${total} found`;
    fill(this.#list, rows, div("gk-hint gk-hit-count", count));
    this.#list.hidden = !this.#input.value.trim() || document.activeElement !== this.#input;
    this.#point(0);
    if (this.#entered === query) this.#enter();
  }

  /** Chooses among the hits for what is typed now, and waits for them if need be. */
  #enter() {
    clearTimeout(this.#timer);
    const isAnswered = this.#answered === this.#input.value;
    this.#entered = isAnswered ? null : this.#input.value;
    if (!isAnswered) this.#search();
    else if (this.#hits.length) this.#choose(this.#current);
  }

  #point(/** @type {number} */ index) {
    this.#current = index;
    const rows = /** @type {HTMLElement[]} */ (all(this.#list, ".gk-hit"));
    rows.forEach((row, other) => setAttributes(row, { "aria-selected": other === index }));
    if (rows[index]) this.#list.scrollTop = rows[index].offsetTop - this.#list.clientHeight / 2;
  }

  #choose(/** @type {number} */ index) {
    this.#list.hidden = true;
    if (this.#hits[index]) this.onChoose(this.#hits[index].id);
  }

  #key(/** @type {KeyboardEvent} */ event) {
    const count = this.#hits.length;
    const step = (/** @type {number} */ by) => () => {
      this.#list.hidden = false;
      this.#point((this.#current + by + count) % count);
    };
    const arrows = count ? { arrowdown: step(1), arrowup: step(-1) } : null;
    const escape = () => {
      this.#entered = null;
      this.onLeave();
    };
    handleKey(event, { ...arrows, enter: () => this.#enter(), escape });
  }
}
