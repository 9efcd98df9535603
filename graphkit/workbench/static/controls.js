// The small parts that the panels are made of. Text only ever becomes text nodes.

const ICON_PATHS = {
  logo: "M5.5 1.5h5v3h-5zM1.5 11.5h5v3h-5zM9.5 11.5h5v3h-5zM8 4.5V8M4 11.5V8h8v3.5",
  undo: "M5.5 3 2.5 6l3 3M2.5 6h7a3.5 3.5 0 0 1 0 7h-3",
  redo: "m10.5 3 3 3-3 3M13.5 6h-7a3.5 3.5 0 0 0 0 7h3",
  open: "M2 12.5v-9h4l1.5 1.5H13v2M2 12.5 4 7h10.5l-2 5.5z",
  compare: "M2 3h12v10H2zM8 1.5v13",
  export: "M8 2v8M5 7l3 3 3-3M2.5 11v2.5h11V11",
  upload: "M8 10V2M5 5l3-3 3 3M2.5 11v2.5h11V11",
  expand: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  unfold: "m5 5.5 3-3 3 3M5 10.5l3 3 3-3",
  reset: "m5 2.5 3 3 3-3M5 13.5l3-3 3 3",
  panel: "M2 3h12v10H2zM10 3v10",
  close: "m4 4 8 8M12 4l-8 8",
  down: "m4 6 4 4 4-4",
  left: "m10 4-4 4 4 4",
  right: "m6 4 4 4-4 4",
  play: "M5 3v10l8-5z",
  ok: "M8 1.75a6.25 6.25 0 1 0 .01 0M5.2 8.2l2 2 3.6-4",
  error: "M8 1.75a6.25 6.25 0 1 0 .01 0M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4",
  warning: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.01",
  note: "M8 1.75a6.25 6.25 0 1 0 .01 0M8 7.5V11M8 5v.01",
};

function icon(name) {
  const picture = svgElement("svg", {
    class: `gkw-icon gkw-icon-${name}`,
    viewBox: "0 0 16 16",
    "aria-hidden": "true",
  });
  picture.append(svgElement("path", { d: ICON_PATHS[name] }));
  return picture;
}

/** `kind` is "primary", "quiet" or "link". */
function button(label, onclick, { kind = "", symbol = null, ...attributes } = {}) {
  const style = `gkw-button ${kind && `gkw-${kind}`}`;
  return h("button", { type: "button", class: style, onclick, ...attributes }, symbol && icon(symbol), label);
}

function iconButton(symbol, label, onclick, shortcut = "") {
  const title = shortcut ? `${label} (${shortcut})` : label;
  return button(null, onclick, { kind: "quiet", symbol, title, "aria-label": label });
}

function textField(attributes) {
  return h("input", { type: "text", class: "gkw-field", spellcheck: "false", autocomplete: "off", ...attributes });
}

/** `options` are [value, text] pairs. */
function dropdown(label, options, onchange = () => {}) {
  const select = h("select", { class: "gkw-field", "aria-label": label, onchange: () => onchange(select.value) });
  setOptions(select, options);
  return select;
}

function setOptions(select, options, chosen = options[0]?.[0]) {
  select.replaceChildren(...options.map(([value, text]) => h("option", { value: String(value) }, text)));
  select.value = String(chosen);
}

function labelled(text, control) {
  return h("label", { class: "gkw-labelled" }, h("span", {}, text), control);
}

function row(...children) {
  return h("div", { class: "gkw-row" }, ...children);
}

function spacer() {
  return h("span", { class: "gkw-spacer" });
}

function heading(text) {
  return h("div", { class: "gkw-heading" }, text);
}

function hint(...children) {
  return h("p", { class: "gkw-hint" }, ...children);
}

function form(onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit();
  };
  return h("form", { class: "gkw-form", onsubmit }, ...children);
}

function submitButton(label) {
  return h("button", { type: "submit", class: "gkw-button gkw-primary" }, label);
}

function fill(element, ...children) {
  element.replaceChildren(...children.filter(Boolean));
}

function numeral(number) {
  return number.toLocaleString("en-US");
}

function plural(number, noun) {
  return `${numeral(number)} ${noun}${number === 1 ? "" : "s"}`;
}

function statusPill(status) {
  return h("span", { class: "gkw-status", "data-status": status }, status);
}

/** A list of what a step changed. */
function changeList({ changes, more }) {
  const items = changes.map((change) => h("li", {}, change));
  return h("ul", { class: "gkw-changes" }, ...items, more > 0 && h("li", {}, `and ${numeral(more)} more`));
}

/** A row of tabs, or with `segmented` a switch. `labels` maps each key to its text. */
class Tabs {
  constructor(name, labels, onChoose, { segmented = false } = {}) {
    this.tabs = new Map();
    for (const [key, label] of Object.entries(labels)) {
      const badge = h("span", { class: "gkw-badge" });
      this.tabs.set(key, h("button", { type: "button", role: "tab", onclick: () => onChoose(key) }, label, badge));
    }
    const attributes = { class: segmented ? "gkw-segments" : "gkw-tabs", role: "tablist", "aria-label": name };
    this.el = h("div", { ...attributes, onkeydown: (event) => this.#step(event) }, ...this.tabs.values());
  }

  /** With null, none is current. */
  mark(current) {
    for (const [key, tab] of this.tabs) {
      tab.setAttribute("aria-selected", String(key === current));
      tab.tabIndex = key === current || current === null ? 0 : -1;
    }
  }

  badge(key, count, tone = "") {
    const badge = this.tabs.get(key).lastChild;
    badge.textContent = count > 999 ? "999+" : count || "";
    badge.dataset.tone = tone;
  }

  offer(key, offered) {
    this.tabs.get(key).hidden = !offered;
  }

  #step(event) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!by) return;
    const shown = [...this.tabs.values()].filter((tab) => !tab.hidden && !tab.disabled);
    const next = shown.at((shown.indexOf(event.target) + by) % shown.length);
    event.preventDefault();
    next.focus();
    next.click();
  }
}
