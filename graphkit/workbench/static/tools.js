// The selection's details, and the tools that explain or edit it.

class NodePanel {
  #tool = null;
  // The ends of a cut are gathered over several selections.
  #cut = { inputs: new Map(), outputs: new Map() };

  constructor(bench) {
    this.bench = bench;
    this.facts = h("div", { class: "gkw-node-details" });
    this.blank = shortcutList();
    this.overview = new Overview(bench);
    this.sheet = h("div", { class: "gkw-sheet" });
    this.buttons = h("div", { class: "gkw-tool-buttons", role: "group", "aria-label": "Tools" });
    this.tools = h("div", { class: "gkw-tools" }, this.sheet, this.buttons);
    this.el = h("div", { class: "gkw-node" }, this.facts, this.tools);
  }

  update() {
    if (this.overview.el.isConnected) this.overview.load();
  }

  show(selection) {
    this.subject = selection?.subject;
    if (selection) renderDetails(this.facts, selection.details, (action) => this.bench.act(action));
    else fill(this.facts, this.blank, this.overview.el);
    this.update();
    this.tools.hidden = !this.subject && this.#tool !== "Extract";
    // An explanation stays while its steps are visited, and a cut while its ends are chosen.
    if (this.#tool === "Explain" && this.subject && this.visiting) this.#showButtons();
    else this.#choose(this.#tool === "Extract" ? "Extract" : null);
    this.visiting = false;
  }

  #offered() {
    const { node, outputs } = this.subject ?? { outputs: [] };
    const hasValues = outputs.length > 0;
    return {
      Explain: hasValues && (() => this.#explain()),
      Rename: this.subject && (() => this.#rename()),
      Attribute: node && (() => this.#attribute()),
      Expose: hasValues && (() => this.#expose()),
      Bypass: node && (() => this.#bypass()),
      Extract: () => this.#extract(),
    };
  }

  #showButtons() {
    const buttons = Object.entries(this.#offered()).map(([name, sheet]) => {
      const toggle = () => this.#choose(this.#tool === name ? null : name, { focus: true });
      return button(name, toggle, { disabled: !sheet, "aria-pressed": String(this.#tool === name) });
    });
    fill(this.buttons, ...buttons);
  }

  #choose(tool, { focus = false } = {}) {
    this.#tool = tool;
    if (tool !== "Extract") for (const end of Object.values(this.#cut)) end.clear();
    fill(this.sheet, tool && this.#offered()[tool]());
    this.#showButtons();
    if (focus) this.sheet.querySelector("input, select, button")?.focus();
  }

  async #edit(name, args) {
    if (await this.bench.run(name, args, "Editing")) this.#choose(null);
  }

  #outputChoice(onchange) {
    return dropdown(
      "Value",
      this.subject.outputs.map(({ id, name }) => [id, name]),
      onchange,
    );
  }

  #rename() {
    const { id, node, outputs } = this.subject;
    const targets = [...(node ? [{ id, name: node.name }] : []), ...outputs];
    const field = textField({ value: targets[0].name, required: true, onfocus: () => field.select() });
    const options = targets.map((target, index) => [index, node && !index ? "The node" : `Value ${target.name}`]);
    const which = dropdown("What to rename", options, (index) => (field.value = targets[index].name));
    const rename = () => this.#edit("rename", { item: targets[which.value].id, name: field.value });
    return form(rename, labelled("New name", field), row(which, submitButton("Rename")));
  }

  #attribute() {
    const item = this.subject.id;
    const known = this.subject.node.attributes;
    const name = textField({ required: true });
    const text = textField({ required: true, placeholder: '1, 0.5, [1, 1] or "text"' });
    const remove = button("Remove", () => this.#edit("set_attribute", { item, name: name.value, text: null }));
    const pick = (index) => {
      [name.value, text.value] = [known[index]?.name ?? "", known[index]?.text ?? ""];
      name.parentElement.hidden = index in known;
      remove.hidden = !(index in known);
    };
    const options = [...known.map((attribute, index) => [index, attribute.name]), [known.length, "New attribute…"]];
    const sheet = form(
      () => this.#edit("set_attribute", { item, name: name.value, text: text.value }),
      known.length > 0 && labelled("Attribute", dropdown("Attribute", options, pick)),
      labelled("Name", name),
      labelled("Value", text),
      row(spacer(), remove, submitButton("Set")),
    );
    pick(0);
    return sheet;
  }

  #expose() {
    const which = this.#outputChoice();
    const expose = () => this.#edit("expose", { items: [which.value] });
    return form(expose, hint("Make this value an output of the model."), row(which, submitButton("Expose")));
  }

  #bypass() {
    const bypass = () => this.#edit("bypass", { item: this.subject.id });
    return form(
      bypass,
      hint("Remove this node. Its readers read its input instead."),
      row(spacer(), submitButton("Bypass")),
    );
  }

  #extract() {
    const { inputs, outputs } = this.#cut;
    const end = (title, chosen, offered = [], adding, empty) => {
      const change = (edit) => () => {
        edit();
        this.#choose("Extract");
      };
      const chips = [...chosen].map(([id, name]) =>
        button(
          h("code", {}, name),
          change(() => chosen.delete(id)),
          { symbol: "close", "aria-label": `Drop ${name}` },
        ),
      );
      const add = change(() => offered.forEach(({ id, name }) => chosen.set(id, name)));
      return h(
        "div",
        { class: "gkw-cut" },
        row(h("strong", {}, title), spacer(), button(adding, add, { kind: "link", disabled: offered.length === 0 })),
        ...(chips.length ? chips : [hint(empty)]),
      );
    };
    const submit = submitButton("Extract");
    submit.disabled = outputs.size === 0;
    return form(
      () => this.#edit("extract", { inputs: [...inputs.keys()], outputs: [...outputs.keys()] }),
      end("From", inputs, this.subject?.inputs, "Start at the selection", "The model's inputs"),
      end("To", outputs, this.subject?.outputs, "End at the selection", "Select the last node to keep"),
      row(spacer(), submit),
    );
  }

  #explain() {
    const { outputs } = this.subject;
    const chain = h("ol", { class: "gkw-chain" });
    const visit = (item) => () => {
      this.visiting = true;
      this.bench.reveal(item);
    };
    const step = ({ item, value, type, reason }) => {
      const attributes = { type: "button", class: "gkw-finding", disabled: !item, onclick: visit(item) };
      return h("li", {}, h("button", attributes, h("code", {}, `${value}: ${type}`), h("span", {}, reason)));
    };
    const ask = async () => {
      const args = { item: which.value, axis: aspect.value === "dtype" ? null : +aspect.value };
      const { steps = [], omitted = 0 } = (await this.bench.look("explain", args)) ?? {};
      const items = steps.map(step);
      if (omitted) items.splice(items.length / 2, 0, h("li", {}, hint(`${plural(omitted, "step")} more`)));
      fill(chain, ...items);
    };
    const aspect = dropdown("What to explain", [], ask);
    const pick = (item) => {
      const { rank } = outputs.find(({ id }) => id === item);
      setOptions(aspect, [["dtype", "dtype"], ...Array.from({ length: rank }, (_, axis) => [axis, `axis ${axis}`])]);
      ask();
    };
    const which = this.#outputChoice(pick);
    pick(which.value);
    return h("div", { class: "gkw-form" }, row(aspect, "of", which), chain);
  }
}

function shortcutList() {
  const keys = [
    ["/", "Search"],
    ["↑ ↓ ← →", "Move along edges"],
    ["Enter", "Unfold or fold"],
    ["T", "Trace the selection"],
    ["F", "Fit the diagram"],
    ["Ctrl Z", "Undo"],
  ];
  const entries = keys.flatMap(([key, does]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, does)]);
  return h(
    "div",
    { class: "gkw-blank" },
    hint("Select a node to look inside it, explain it or edit it."),
    h("dl", {}, ...entries),
  );
}
