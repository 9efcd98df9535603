// Each kind of tab that the summary may list. A tab has `el`, `controls` (beside the tabs) and `load`.

import { button, dropdown, inlineLabel, setOptions } from "../../display/static/controls.js";
import { closest, div, fill, h, markChosen, span } from "../../display/static/dom.js";
import { hint, Panel, row, spacer, Tabs, textField, verdictLines } from "./parts.js";
import { PagedTable } from "./table.js";

/** One table, or a switch among several. */
class TablesTab extends Panel {
  caption = span("gkw-caption");
  head = div("gkw-tab-head");
  controls = h("div");
  el = div("gkw-tab", this.head, h("div"));

  /** @param {Panel["bench"]} bench @param {Tab} tab */
  constructor(bench, { kind, tables, empty }) {
    super(bench);
    this.empty = empty;
    this.tables = Object.fromEntries(tables.map(({ name }) => [name, new PagedTable(bench, name, this)]));
    this.switch = new Tabs("Rows", tables, (name) => this.#choose(name).load(false), "gkw-segments");
    this.table = this.#choose(tables[0].name);
    fill(this.head, this.switch.el, this.caption, spacer()).hidden =
      ["tables", "numbers"].includes(kind) && tables.length === 1;
  }

  /** @returns {PagedTable} */
  #choose(/** @type {string} */ name) {
    const table = this.tables[name];
    this.switch.mark(name);
    fill(this.controls, table.controls);
    this.el.lastChild?.replaceWith(table.el);
    return (this.table = table);
  }

  choose(/** @type {Id} */ item) {
    this.bench.reveal(item);
  }

  /** The content of a "type_field" cell. @param {TableRow} _row @param {string} text @returns {Node | string} */
  editor(_row, text) {
    return text;
  }

  load(/** @type {boolean} */ follow) {
    return this.table.load(follow);
  }
}

class ChangesTab extends TablesTab {
  #revision = -1;
  #baseline = dropdown("Before is", [], (choice) => this.#compareWith(choice));
  #label = this.head.appendChild(inlineLabel("Before is", this.#baseline));

  #compareWith(/** @type {string} */ choice) {
    if (choice !== "choose") return void this.bench.run("baseline", { choice }, "Comparing");
    this.#baseline.value = this.bench.summary.baseline.choice;
    this.bench.showCompareDialog();
  }

  load(/** @type {boolean} */ follow) {
    const { baseline, preview, revision } = this.bench.summary;
    // What a new step changed is on the first page.
    if (revision !== this.#revision) for (const table of Object.values(this.tables)) table.rewind();
    this.#revision = revision;
    const other = baseline.other === null ? null : { other: baseline.other };
    const choices = { opened: "as opened", previous: "the previous step", ...other, choose: "another model…" };
    setOptions(this.#baseline, Object.entries(choices), baseline.choice);
    this.#label.hidden = Boolean(preview);
    return super.load(follow);
  }
}

class InputsTab extends TablesTab {
  #opening = -1;
  #typed = /** @type {Map<Id | null, string>} */ (new Map());
  #sizes = textField({ placeholder: "batch_size=1", "aria-label": "Numbers for named sizes" });
  #apply = button("Set types", () => this.#submit(), { kind: "primary", disabled: true });

  /** @param {Panel["bench"]} bench @param {Tab} tab */
  constructor(bench, tab) {
    super(bench, tab);
    const about = hint("Give a type, or a number for a named size. Every table and edge follows.");
    fill(this.head, about, spacer(), this.#sizes, this.#apply);
    this.#sizes.oninput = () => this.#offer();
    this.#sizes.onkeydown = ({ key }) => void (key === "Enter" && this.#submit());
  }

  async #submit() {
    const typed = { types: Object.fromEntries(this.#typed), sizes: this.#sizes.value };
    if (this.#apply.disabled || !(await this.bench.run("set_inputs", typed, "Inferring shapes"))) return;
    this.#forget();
    // The table may have been drawn while the fields still held what was typed.
    this.load(false);
  }

  #offer() {
    this.#apply.disabled = this.#typed.size === 0 && !this.#sizes.value.trim();
  }

  #forget() {
    this.#typed.clear();
    this.#sizes.value = "";
    this.#offer();
  }

  /** @param {TableRow} row @param {string} type */
  editor({ item, cells }, type) {
    const known = cells.includes("needed") ? "" : type;
    const placeholder = type === "?" ? "float32[batch,3,224,224]" : type;
    const field = textField({
      value: this.#typed.get(item) ?? known,
      placeholder,
      "aria-label": `Type of ${cells[0]}`,
    });
    field.onkeydown = ({ key }) => void (key === "Enter" && this.#submit());
    field.oninput = () => {
      if (field.value.trim() && field.value !== known) this.#typed.set(item, field.value);
      else this.#typed.delete(item);
      this.#offer();
    };
    return field;
  }

  load(/** @type {boolean} */ follow) {
    if (this.bench.summary.opening !== this.#opening) this.#forget();
    this.#opening = this.bench.summary.opening;
    return super.load(follow);
  }
}

/** A row's numbers are in the inspector, so a click opens that. */
class NumbersTab extends TablesTab {
  async choose(/** @type {Id} */ item) {
    await this.bench.reveal(item);
    this.bench.side.inspect();
  }
}

export class VerifyTab extends TablesTab {
  #outcome = div("gkw-outcome");
  #blame = button("Worst layers", () => this.bench.start("blame", {}, "Finding the worst layers"));
  #run = button("Run both", () => this.verify(), { kind: "primary", symbol: "play" });
  #compare = button("Compare with another model", () => this.bench.showCompareDialog());

  /** @param {Panel["bench"]} bench @param {Tab} tab */
  constructor(bench, tab) {
    super(bench, tab);
    fill(this.head, this.#outcome, this.#blame, this.#run, this.#compare);
  }

  verify() {
    this.bench.start("verify", {}, "Running both models");
  }

  load(/** @type {boolean} */ follow) {
    const { verification, baseline } = this.bench.summary;
    this.#blame.hidden = !verification?.has_values;
    [this.#run.hidden, this.#compare.hidden] = [!baseline.exists, baseline.exists];
    if (verification) {
      const { reason, item, pair } = verification;
      const place = item && button("Show where", () => this.bench.reveal(item), { kind: "link" });
      fill(this.#outcome, verdictLines(verification, null, [` ${reason} `, place]), pair && hint(pair));
    } else if (baseline.exists) {
      const about = `Compares ${baseline.after} with ${baseline.label}, on the inputs under `;
      fill(this.#outcome, hint(about, this.bench.side.linkTo("Run")));
    } else fill(this.#outcome, hint("There is nothing to verify against yet. Take a step, or choose another model."));
    return super.load(follow);
  }
}

/** The worst nodes beside the plot of error along the depth. */
class BlameTab extends Panel {
  #revision = -1;
  #plot = div("gkw-blame-plot");

  /** @param {Panel["bench"]} bench @param {Tab} tab */
  constructor(bench, tab) {
    super(bench);
    this.tables = new NumbersTab(bench, tab);
    this.controls = this.tables.controls;
    this.el = div("gkw-blame", this.tables.el, this.#plot);
    this.#plot.onclick = (event) => {
      const item = closest(event, "[data-id]")?.dataset.id;
      if (item) this.tables.choose(item);
    };
  }

  async load(/** @type {boolean} */ follow) {
    const isStale = this.#revision !== this.bench.summary.revision;
    this.#revision = this.bench.summary.revision;
    if (isStale) this.#plot.innerHTML = (await this.bench.look("error_plot", {})) ?? "";
    markChosen(this.#plot, this.bench.selection?.details.id);
    await this.tables.load(follow);
  }
}

class CodeTab extends Panel {
  #copy = button("Copy", () => this.bench.task("Copying", () => this.#toClipboard()));
  #note = hint();
  controls = row(this.#note, this.#copy);
  el = h("pre", { class: "gkw-code", tabindex: 0, "aria-label": "Code that replays the steps" });

  async #toClipboard() {
    getSelection()?.selectAllChildren(this.el);
    // Pages served over plain HTTP have no navigator.clipboard.
    if (navigator.clipboard) await navigator.clipboard.writeText(this.el.textContent);
    else document.execCommand("copy");
    return { notice: "Copied." };
  }

  async load() {
    const answer = await this.bench.look("code", {});
    if (!answer) return;
    this.el.textContent = answer.code;
    this.#copy.disabled = !answer.whole;
    this.#note.textContent = answer.whole ? "Also in bench.code" : "Only the end: bench.code has it all";
  }
}

export const KINDS = {
  tables: TablesTab,
  changes: ChangesTab,
  inputs: InputsTab,
  numbers: NumbersTab,
  verify: VerifyTab,
  blame: BlameTab,
  code: CodeTab,
};
