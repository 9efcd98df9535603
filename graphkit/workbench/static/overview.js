// The model as a whole: its cost, ports and operators. It fills a panel that has nothing else to say.

import { section } from "../../display/static/details.js";
import { div, fill } from "../../display/static/dom.js";
import { Panel } from "./parts.js";

export class Overview extends Panel {
  #revision = -1;
  el = div("gk-details gkw-overview");

  async load() {
    if (this.bench.summary.revision === this.#revision) return;
    this.#revision = this.bench.summary.revision;
    const { sections = [] } = (await this.bench.look("overview", {})) ?? {};
    const reveal = (/** @type {Action} */ { id }) => id && this.bench.reveal(id, { inspect: true });
    fill(this.el, ...sections.filter(({ title }) => title !== "Findings").map((one) => section(one, reveal)));
  }
}
