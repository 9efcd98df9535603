// The top row: what is open, search, undo and redo, and files.

class Toolbar {
  constructor(bench) {
    this.name = h("strong", { class: "gkw-name" });
    this.facts = h("span", { class: "gkw-facts" });
    this.searchHost = h("div", { class: "gkw-search" });
    this.search = new SearchBox(this.searchHost, {
      onQuery: latestOnly(async (query) => {
        const hits = await bench.look("search", { query });
        if (hits) this.search.showHits(hits);
      }),
      onAction: ({ id }) => bench.reveal(id, { inspect: true }),
    });
    this.undo = iconButton("undo", "Undo", () => bench.move(-1), "Ctrl+Z");
    this.redo = iconButton("redo", "Redo", () => bench.move(1), "Ctrl+Shift+Z");
    const fileButton = (label, symbol, title, onclick) =>
      button(h("span", { class: "gkw-wide-only" }, label), onclick, {
        kind: "quiet",
        symbol,
        title,
        "aria-label": label,
      });
    this.actions = row(
      this.undo,
      this.redo,
      h("span", { class: "gkw-rule" }),
      fileButton("Open", "open", "Open another model", () => bench.showDialog("Open a model", openForm(bench))),
      fileButton("Compare", "compare", "Compare with another model", () => bench.showCompareDialog()),
      fileButton("Export", "export", "Save or download", () => bench.showDialog("Export", exportForm(bench))),
      document.fullscreenEnabled && iconButton("expand", "Full screen", () => bench.toggleFullScreen()),
    );
    const title = h("div", { class: "gkw-title" }, this.name, this.facts);
    this.el = h("div", { class: "gkw-toolbar" }, icon("logo"), title, this.searchHost, this.actions);
  }

  update({ model, steps, position }) {
    this.name.textContent = this.name.title = model?.name ?? "graphkit";
    this.facts.textContent = model?.facts.join(" · ") ?? "No model yet";
    this.searchHost.hidden = this.actions.hidden = !model;
    if (!model) return;
    this.undo.disabled = position === 0;
    this.redo.disabled = position === steps.length - 1;
  }
}
