// The tabs under the canvas. A tab asks the kernel for nothing until it is opened.
// Each has `controls` (beside the tabs), `el`, and `load(summary, follow)`.

/** One table, or a switch among several: `tables` maps their names in the kernel to labels. */
class TablesTab {
  constructor(bench, tables, options = {}) {
    this.caption = h("span", { class: "gkw-caption" });
    const onPage = ({ caption }) => (this.caption.textContent = this.caption.title = caption);
    const names = Object.keys(tables);
    this.tables = new Map(names.map((name) => [name, new PagedTable(bench, name, { ...options, onPage })]));
    this.switch = new Tabs("Rows", tables, (name) => this.#choose(name).load(), { segmented: true });
    this.head = h("div", { class: "gkw-tab-head", hidden: names.length === 1 }, this.switch.el, this.caption, spacer());
    this.controls = h("div", {});
    this.el = h("div", { class: "gkw-tab" });
    this.#choose(names[0]);
  }

  #choose(name) {
    this.table = this.tables.get(name);
    this.switch.mark(name);
    fill(this.controls, this.table.controls);
    if (this.el.firstChild) this.el.lastChild.replaceWith(this.table.el);
    else fill(this.el, this.head, this.table.el);
    return this.table;
  }

  load(summary, follow) {
    return this.table.load(follow);
  }
}

class ChangesTab extends TablesTab {
  constructor(bench) {
    super(bench, { value_changes: "Values", node_changes: "Nodes" }, { empty: "No node differs." });
    this.baseline = dropdown("Before is", [], (choice) => {
      if (choice !== "choose") return bench.run("baseline", { choice }, "Comparing");
      this.baseline.value = bench.summary.baseline.choice;
      bench.showCompareDialog();
    });
    this.head.append(h("label", { class: "gkw-check" }, "Before is", this.baseline));
  }

  load({ baseline, preview, revision }, follow) {
    // What a new step changed is on the first page.
    if (revision !== this.revision) for (const table of this.tables.values()) table.rewind();
    this.revision = revision;
    const other = baseline.other === null ? [] : [["other", baseline.other]];
    const choices = [
      ["opened", "as opened"],
      ["previous", "the previous step"],
      ...other,
      ["choose", "another model…"],
    ];
    setOptions(this.baseline, choices, baseline.choice);
    this.baseline.parentElement.hidden = Boolean(preview);
    return this.table.load(follow);
  }
}

class InputsTab extends TablesTab {
  constructor(bench) {
    const typed = new Map();
    const submit = async () => {
      if (typed.size && (await bench.run("set_inputs", { types: Object.fromEntries(typed) }, "Inferring shapes")))
        forget();
    };
    const apply = button("Set types", submit, { kind: "primary", disabled: true });
    const forget = () => {
      typed.clear();
      apply.disabled = true;
    };
    const fieldFor = ({ item, cells }, type) => {
      const known = cells.includes("needed") ? "" : type;
      const oninput = () => {
        if (field.value.trim() && field.value !== known) typed.set(item, field.value);
        else typed.delete(item);
        apply.disabled = typed.size === 0;
      };
      const field = textField({
        value: typed.get(item) ?? known,
        placeholder: type === "?" ? "float32[batch,3,224,224]" : type,
        "aria-label": `Type of ${cells[0]}`,
        oninput,
        onkeydown: (event) => event.key === "Enter" && submit(),
      });
      return field;
    };
    super(bench, { inputs: "" }, { empty: "This graph has no inputs.", fieldFor });
    this.forget = forget;
    this.head.hidden = false;
    fill(
      this.head,
      hint("Give a dtype and sizes, as numbers or names. Every table and edge follows."),
      spacer(),
      apply,
    );
  }

  load({ opening }, follow) {
    if (opening !== this.opening) this.forget();
    this.opening = opening;
    return this.table.load(follow);
  }
}

class VerifyTab extends TablesTab {
  constructor(bench) {
    super(bench, { verification: "" }, { empty: "" });
    this.bench = bench;
    this.seed = h("input", { type: "number", class: "gkw-field gkw-seed", value: "0", min: "0", step: "1" });
    this.outcome = h("div", { class: "gkw-outcome" });
    this.head.hidden = false;
    const run = button("Run both", () => bench.verify(), { kind: "primary", symbol: "play" });
    fill(this.head, this.outcome, h("label", { class: "gkw-check" }, "Seed", this.seed), run);
  }

  load({ verification, baseline }, follow) {
    if (verification) {
      const { status, warning, reason, caveats, item } = verification;
      const place = item && button("Show where", () => this.bench.reveal(item), { kind: "link" });
      const lead = warning ? h("strong", {}, `${warning} `) : null;
      fill(this.outcome, lead, statusPill(status), " ", [reason, ...caveats].join(" "), " ", place);
    } else {
      fill(this.outcome, hint(`Runs ${baseline.label} and the current model on the same seeded inputs.`));
    }
    return this.table.load(follow);
  }
}

class CodeTab {
  constructor(bench) {
    this.bench = bench;
    this.el = h("pre", { class: "gkw-code", tabindex: "0", "aria-label": "Code that replays the steps" });
    this.copy = button("Copy", () =>
      bench.task("Copying", async () => {
        getSelection().selectAllChildren(this.el);
        // Pages served over plain HTTP have no navigator.clipboard.
        if (navigator.clipboard) await navigator.clipboard.writeText(this.el.textContent);
        else document.execCommand("copy");
        return { notice: "Copied." };
      }),
    );
    this.note = hint();
    this.controls = row(this.note, this.copy);
  }

  async load() {
    const answer = await this.bench.look("code");
    if (!answer) return;
    this.el.textContent = answer.code;
    this.copy.disabled = !answer.whole;
    this.note.textContent = answer.whole ? "Also in bench.code" : "Only the end: bench.code has it all";
  }
}

class Drawer {
  #current = "values";
  #chosen = false;
  #collapsed = false;

  constructor(bench) {
    this.bench = bench;
    const labels = {
      changes: "Before / after",
      values: "Values",
      costs: "Costs",
      inputs: "Inputs",
      counterparts: "Counterparts",
      verify: "Verify",
      code: "Code",
    };
    this.pages = {
      changes: new ChangesTab(bench),
      values: new TablesTab(bench, { values: "" }),
      costs: new TablesTab(bench, { node_costs: "Nodes", scope_costs: "Scopes" }),
      inputs: new InputsTab(bench),
      counterparts: new TablesTab(bench, { counterparts: "" }),
      verify: new VerifyTab(bench),
      code: new CodeTab(bench),
    };
    this.tabs = new Tabs("Tables", labels, (key) => {
      this.#chosen = true;
      this.open(key);
    });
    this.controls = h("div", { class: "gkw-drawer-controls" });
    this.toggle = iconButton("down", "Hide or show the tables", () => {
      this.#collapsed = !this.#collapsed;
      this.#load();
    });
    this.body = h("div", { class: "gkw-drawer-body", role: "tabpanel" });
    const bar = h("div", { class: "gkw-drawer-bar" }, this.tabs.el, this.controls, this.toggle);
    this.el = h("section", { class: "gkw-drawer" }, this.#splitter(), bar, this.body);
  }

  async open(key, { focus = false } = {}) {
    this.#current = key;
    this.#collapsed = false;
    await this.#load(true);
    if (focus) this.body.querySelector("input")?.focus();
  }

  /** Until the user picks a tab, the drawer turns to the before/after table when there first is one. */
  update({ model, baseline, preview }) {
    const hasChanges = baseline.exists || Boolean(preview);
    this.tabs.offer("counterparts", model.converted);
    this.tabs.badge("inputs", model.untyped, "warning");
    if (this.#current === "counterparts" && !model.converted) this.#current = "values";
    if (hasChanges && !this.hadChanges && !this.#chosen && this.#current === "values") this.#current = "changes";
    this.hadChanges = hasChanges;
    this.#load();
  }

  followSelection() {
    if (this.#current !== "code") this.#load(true);
  }

  #load(follow = false) {
    const page = this.pages[this.#current];
    this.el.classList.toggle("gkw-collapsed", this.#collapsed);
    this.toggle.setAttribute("aria-expanded", String(!this.#collapsed));
    this.tabs.mark(this.#collapsed ? null : this.#current);
    if (this.#collapsed) return;
    if (page.el.parentElement !== this.body) {
      fill(this.body, page.el);
      fill(this.controls, page.controls);
      this.body.setAttribute("aria-label", this.tabs.tabs.get(this.#current).firstChild.textContent);
    }
    return page.load(this.bench.summary, follow);
  }

  #splitter() {
    const resize = (by) => {
      const height = Math.max(90, Math.min(this.el.offsetHeight + by, this.el.parentElement.offsetHeight - 180));
      this.el.style.setProperty("--gkw-drawer-height", `${height}px`);
    };
    const splitter = h("div", {
      class: "gkw-splitter",
      role: "separator",
      tabindex: "0",
      "aria-label": "Height of the tables",
      onpointerdown: (event) => splitter.setPointerCapture(event.pointerId),
      onpointermove: (event) =>
        splitter.hasPointerCapture(event.pointerId) && resize(this.el.getBoundingClientRect().top - event.clientY),
      onkeydown: (event) => {
        const by = { ArrowUp: 24, ArrowDown: -24 }[event.key];
        if (!by) return;
        event.preventDefault();
        resize(by);
      },
    });
    return splitter;
  }
}
