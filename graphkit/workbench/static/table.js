// One page of a table that lies in the kernel, which also sorts and filters it.

class PagedTable {
  #paging = { start: 0, query: "", sort: null, descending: false };

  /** `fieldFor(row, text)` makes the cells of a "type_field" column. `onPage` hears of each page shown. */
  constructor(bench, name, { empty = "Nothing to list.", fieldFor = null, onPage = () => {} } = {}) {
    Object.assign(this, { bench, name, empty, fieldFor });
    const oninput = () => this.#turn({ query: filter.value });
    const filter = textField({ placeholder: "Filter", "aria-label": "Filter rows", oninput });
    this.range = h("span", { class: "gkw-range" });
    this.back = iconButton("left", "Previous page", () => this.#turn({ start: this.page.start - this.page.size }));
    this.forward = iconButton("right", "Next page", () => this.#turn({ start: this.page.start + this.page.size }));
    this.controls = row(filter, this.range, this.back, this.forward);
    this.el = h("div", { class: "gkw-table", onkeydown: (event) => this.#moveFocus(event) });
    this.load = latestOnly(async (follow = false) => {
      const page = await bench.look("table", { name, ...this.#paging, follow });
      if (!page) return;
      this.#show(page, follow);
      onPage(page);
    });
  }

  rewind() {
    this.#paging.start = this.el.scrollTop = 0;
  }

  #turn(changes) {
    this.rewind();
    Object.assign(this.#paging, changes);
    this.load();
  }

  /** Clicks go through ascending, descending and the graph's own order; numbers start with the largest. */
  #sortBy(index, largestFirst) {
    const { sort, descending } = this.#paging;
    if (sort !== index) this.#turn({ sort: index, descending: largestFirst });
    else if (descending === largestFirst) this.#turn({ descending: !descending });
    else this.#turn({ sort: null });
  }

  #show(page, follow) {
    const { columns, rows, start, matching, total } = (this.page = page);
    this.#paging.start = start;
    this.range.textContent = matching
      ? `${numeral(start + 1)}–${numeral(start + rows.length)} of ${numeral(matching)}`
      : "";
    this.back.disabled = start === 0;
    this.forward.disabled = start + rows.length >= matching;
    const focusable = () => [...this.el.querySelectorAll("button, input, tbody tr")];
    const focused = focusable().indexOf(document.activeElement);
    const head = h("thead", {}, h("tr", {}, ...columns.map((column, index) => this.#heading(column, index))));
    const body = h("tbody", {}, ...rows.map((entry, index) => this.#row(entry, columns, index)));
    fill(this.el, total > 0 && h("table", {}, head, body), !matching && hint(total ? "No row matches." : this.empty));
    focusable()[focused]?.focus({ preventScroll: true });
    const selected = follow && body.querySelector("[aria-selected=true]");
    if (!selected) return;
    const top = selected.offsetTop - head.offsetHeight - this.el.scrollTop;
    if (top < 0 || top > this.el.clientHeight - 2 * selected.offsetHeight)
      this.el.scrollTop += top - selected.offsetHeight;
  }

  #heading({ title, kind }, index) {
    const order = this.#paging.sort !== index ? "none" : this.#paging.descending ? "descending" : "ascending";
    const sorter = h("button", { type: "button", onclick: () => this.#sortBy(index, kind === "count") }, title);
    return h("th", { scope: "col", "aria-sort": order, "data-kind": kind }, sorter);
  }

  #row(entry, columns, index) {
    const { item, cells, selected } = entry;
    const choose = (event) => item && event.target.tagName !== "INPUT" && this.bench.reveal(item);
    const attributes = {
      tabindex: index ? "-1" : "0",
      "aria-selected": String(selected),
      onclick: choose,
      onkeydown: (event) => event.key === "Enter" && choose(event),
    };
    return h(
      "tr",
      attributes,
      ...columns.map(({ kind }, place) => this.#cell(entry, kind, cells[place], cells[place - 1])),
    );
  }

  /** An "after" cell stands out when it differs from the "before" cell on its left. */
  #cell(entry, kind, value, left) {
    const text = typeof value === "number" ? numeral(value) : (value ?? "");
    const cell = h("td", { "data-kind": kind, title: text.length > 24 ? text : "" });
    if (kind === "type_field") cell.append(this.fieldFor(entry, text));
    else if (kind === "status" && text) cell.append(statusPill(text));
    else if (kind === "after" && text && left !== null && left !== value) cell.append(h("mark", {}, text));
    else cell.append(text);
    return cell;
  }

  #moveFocus(event) {
    const sibling = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    if (!sibling || event.target.tagName !== "TR") return;
    event.preventDefault();
    event.target[sibling]?.focus();
  }
}
