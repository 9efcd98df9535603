// The selection's details, and the tools that explain or edit it.

import { button, dropdown } from "../../display/static/controls.js";
import { showDetails } from "../../display/static/details.js";
import { all, div, fill, h } from "../../display/static/dom.js";
import { Explanation, valueChoice } from "./explain.js";
import { Overview } from "./overview.js";
import { code, form, hint, labelled, Panel, row, spacer, strong, submitButton, textField } from "./parts.js";

const SHORTCUTS = {
  "/": "Search",
  "↑ ↓ ← →": "Move along edges",
  Enter: "Unfold or fold",
  T: "Trace the selection",
  F: "Fit the diagram",
  "Ctrl Z": "Undo",
};

export class NodePanel extends Panel {
  #tool = "";
  #subject = /** @type {Subject | null} */ (null);
  #explanation = new Explanation(this.bench);
  /** The ends of a cut, gathered over several selections. @type {Record<"inputs" | "outputs", Map<Id, string>>} */
  #cut = { inputs: new Map(), outputs: new Map() };
  #details = div("gkw-node-details");
  #overview = new Overview(this.bench);
  #sheet = div("gkw-sheet");
  #buttons = h("div", { class: "gkw-tool-buttons", role: "group", "aria-label": "Tools" });
  #tools = div("gkw-tools", this.#sheet, this.#buttons);
  el = div("gkw-node", this.#details, this.#tools);

  update() {
    if (this.#overview.el.isConnected) this.#overview.load();
    this.#explanation.update();
  }

  show(/** @type {Selected | null} */ selection) {
    const earlier = this.#subject;
    this.#subject = selection?.subject ?? null;
    const isSame = this.#subject?.id === earlier?.id;
    const { bench } = this;
    if (selection) showDetails(this.#details, selection.details, (action) => bench.act(action), bench.askTensor);
    else fill(this.#details, shortcutList(), this.#overview.el);
    this.update();
    this.#tools.hidden = !this.#subject && this.#tool !== "Extract";
    // An explanation stays while the model changes or its steps are visited, and a cut while its ends are chosen.
    // A form keeps its typing when the answer to an earlier step comes, unless that changed its subject.
    const stays =
      this.#tool === "Explain"
        ? this.#subject && (isSame || this.#explanation.visiting)
        : JSON.stringify(this.#subject) === JSON.stringify(earlier);
    if (stays) this.#showButtons();
    else this.#choose(this.#tool === "Extract" || (isSame && this.#subject) ? this.#tool : "");
    this.#explanation.visiting = false;
  }

  /** Each tool's form, or null where it does not apply. @returns {ByKey<(() => HTMLElement) | null>} */
  #offered() {
    const { id = "", node = null, outputs = [] } = this.#subject ?? {};
    return {
      Explain: outputs.length ? () => this.#explanation.open(outputs) : null,
      Rename: id ? () => this.#rename(node ? [{ id, name: node.name }] : [], outputs) : null,
      Attribute: node && (() => this.#attribute(id, node)),
      Expose: outputs.length ? () => this.#expose(outputs) : null,
      Bypass: node && (() => this.#bypass(id)),
      Extract: () => this.#extract(),
    };
  }

  #showButtons() {
    const buttons = Object.entries(this.#offered()).map(([name, sheet]) => {
      const toggle = () => this.#choose(this.#tool === name ? "" : name, { focus: true });
      return button(name, toggle, { disabled: !sheet, "aria-pressed": this.#tool === name });
    });
    fill(this.#buttons, buttons);
  }

  #choose(/** @type {string} */ tool, { focus = false } = {}) {
    this.#tool = tool;
    if (tool !== "Extract") for (const end of Object.values(this.#cut)) end.clear();
    fill(this.#sheet, this.#offered()[tool]?.());
    this.#showButtons();
    if (focus) all(this.#sheet, "input, select, button")[0]?.focus();
  }

  /** @template {keyof Requests} K @param {K} name @param {Args<K>} args */
  async #edit(name, args) {
    const tool = this.#tool;
    if ((await this.bench.run(name, args, "Editing")) && tool === this.#tool) this.#choose("");
  }

  /** @param {{ id: Id, name: string }[]} nodes @param {Port[]} outputs */
  #rename(nodes, outputs) {
    const targets = [...nodes, ...outputs];
    const field = textField({ value: targets[0].name, required: true, onfocus: () => field.select() });
    const names = targets.map(({ name }, index) => (index in nodes ? "The node" : `Value ${name}`));
    const which = dropdown("What to rename", [...names.entries()], (index) => (field.value = targets[+index].name));
    const rename = () => this.#edit("rename", { item: targets[+which.value].id, name: field.value });
    return form(rename, labelled("New name", field), row(which, submitButton("Rename")));
  }

  /** @param {Id} item @param {EditableNode} node */
  #attribute(item, { attributes }) {
    const name = textField({ required: true });
    const text = textField({ required: true, placeholder: '1, 0.5, [1, 1] or "text"' });
    const set = (/** @type {string | null} */ text) => this.#edit("set_attribute", { item, name: name.value, text });
    const [nameRow, remove] = [labelled("Name", name), button("Remove", () => set(null))];
    function pick(/** @type {string} */ index) {
      const known = attributes[+index];
      [name.value, text.value] = [known?.name ?? "", known?.text ?? ""];
      [nameRow.hidden, remove.hidden] = [Boolean(known), !known];
    }
    pick("0");
    const names = [...attributes.map(({ name }) => name), "New attribute…"];
    const which = attributes.length > 0 && labelled("Attribute", dropdown("Attribute", [...names.entries()], pick));
    const footer = row(spacer(), remove, submitButton("Set"));
    return form(() => set(text.value), which, nameRow, labelled("Value", text), footer);
  }

  #expose(/** @type {Port[]} */ outputs) {
    const which = valueChoice(outputs);
    const expose = () => this.#edit("expose", { items: [which.value] });
    return form(expose, hint("Make this value an output of the model."), row(which, submitButton("Expose")));
  }

  #bypass(/** @type {Id} */ item) {
    const about = hint("Remove this node. Its consumers read its input instead.");
    return form(() => this.#edit("bypass", { item }), about, row(spacer(), submitButton("Bypass")));
  }

  #extract() {
    const { inputs, outputs } = this.#cut;
    return form(
      () => this.#edit("extract", { inputs: [...inputs.keys()], outputs: [...outputs.keys()] }),
      this.#cutEnd("inputs", "From", "Start at the selection", "The model's inputs"),
      this.#cutEnd("outputs", "To", "End at the selection", "Select the last node to keep"),
      row(spacer(), submitButton("Extract", outputs.size === 0)),
    );
  }

  /** @param {"inputs" | "outputs"} end @param {string} title @param {string} adding @param {string} empty */
  #cutEnd(end, title, adding, empty) {
    const [chosen, offered] = [this.#cut[end], this.#subject?.[end] ?? []];
    const change = (/** @type {() => void} */ edit) => () => {
      edit();
      this.#choose("Extract");
    };
    const chips = [...chosen].map(([id, name]) => {
      const drop = change(() => chosen.delete(id));
      return button(code(name), drop, { symbol: "close", "aria-label": `Drop ${name}` });
    });
    const add = change(() => offered.forEach(({ id, name }) => chosen.set(id, name)));
    const header = row(strong(title), spacer(), button(adding, add, { kind: "link", disabled: offered.length === 0 }));
    return div("gkw-cut", header, chips.length ? chips : hint(empty));
  }
}

function shortcutList() {
  const keys = Object.entries(SHORTCUTS).map(([key, does]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, does)]);
  return div("gkw-blank", hint("Select a node to look inside it, explain it or edit it."), h("dl", {}, keys));
}
