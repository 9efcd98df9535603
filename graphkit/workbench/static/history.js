// The steps taken and undone. A click goes to the model as it was after that step.

class HistoryPanel {
  constructor(bench) {
    this.bench = bench;
    this.el = h("ol", { class: "gkw-history" });
  }

  update({ steps, position }) {
    const entries = steps.map((step, index) => {
      const onclick = () => this.bench.run("go_to", { position: index }, "Going back");
      const state = index === position ? "current" : index < position ? "done" : "undone";
      return h(
        "li",
        { "data-state": state },
        h("button", { type: "button", onclick, "aria-current": index === position ? "step" : "false" }, step.label),
        changeList(step),
      );
    });
    fill(this.el, ...entries);
  }
}
