// A search field with its list of hits.

class SearchBox {
  #hits = [];
  #current = 0;
  #timer = null;

  constructor(element, { onQuery, onAction }) {
    this.onAction = onAction;
    this.input = h("input", {
      type: "search",
      placeholder: "Find a name, operator, dtype or shape",
      "aria-label": "Search",
      spellcheck: "false",
      oninput: () => {
        clearTimeout(this.#timer);
        this.#timer = setTimeout(() => onQuery(this.input.value), 120);
      },
      onfocus: () => this.input.value && onQuery(this.input.value),
      onblur: () => (this.list.hidden = true),
      onkeydown: (event) => this.#key(event),
    });
    this.list = h("div", { class: "gk-hits", role: "listbox", hidden: true, onmousedown: (event) => event.preventDefault() });
    this.element = h("div", { class: "gk-search" }, this.input, this.list);
    element.append(this.element);
  }

  focus() {
    this.input.focus();
    this.input.select();
  }

  showHits({ total, hits }) {
    this.#hits = hits;
    const rows = hits.map((hit, index) =>
      h(
        "div",
        { class: "gk-hit", role: "option", onclick: () => this.#choose(index) },
        h("div", {}, hit.title),
        h("div", { class: "gk-hint" }, hit.detail),
      ),
    );
    const count = total > hits.length ? `The first ${hits.length} of ${total.toLocaleString("en")}` : `${total} found`;
    this.list.replaceChildren(...rows, h("div", { class: "gk-hint gk-hit-count" }, count));
    this.list.hidden = !this.input.value.trim() || document.activeElement !== this.input;
    this.#point(0);
  }

  #point(index) {
    this.#current = index;
    const rows = [...this.list.querySelectorAll(".gk-hit")];
    rows.forEach((row, other) => row.setAttribute("aria-selected", other === index));
    if (rows[index]) this.list.scrollTop = rows[index].offsetTop - this.list.clientHeight / 2;
  }

  #choose(index) {
    this.list.hidden = true;
    if (this.#hits[index]) this.onAction({ type: "reveal", id: this.#hits[index].id });
  }

  #key(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && this.#hits.length) {
      this.list.hidden = false;
      this.#point((this.#current + step + this.#hits.length) % this.#hits.length);
    } else if (event.key === "Enter") this.#choose(this.#current);
    else if (event.key === "Escape") this.input.blur();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
}
