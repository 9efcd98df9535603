// The model as a whole: its cost, ports and operators. It fills a panel that has nothing else to say.

class Overview {
  #revision = null;

  constructor(bench) {
    this.bench = bench;
    this.el = h("div", { class: "gk-details gkw-overview" });
  }

  async load() {
    const { revision } = this.bench.summary;
    if (revision === this.#revision) return;
    this.#revision = revision;
    const { sections = [] } = (await this.bench.look("overview")) ?? {};
    const shown = sections.filter(({ title }) => title !== "Findings");
    fill(
      this.el,
      ...shown.map((section) => detailsSection(section, (action) => this.bench.reveal(action.id, { inspect: true }))),
    );
  }
}
