// The details of the selected node, value or group.

function renderDetails(element, details, onAction) {
  element.classList.add("gk-details");
  if (!details) return element.replaceChildren(h("p", { class: "gk-hint" }, "Click a node, an edge or a group."));
  const { id, kind, title, subtitle, name } = details;
  const button = (text, hint, action) =>
    h("button", { class: "gk-button", title: hint, onclick: () => onAction({ id, ...action }) }, text);
  const buttons = [
    kind === "group" && button(details.unfolded ? "Fold" : "Unfold", "Enter", { type: details.unfolded ? "fold" : "unfold" }),
    kind === "group"
      ? button("Show alone", "Show only this group", { type: "enter" })
      : button("Focus", "Show only its neighbourhood", { type: "focus" }),
    button("Trace ↑", "Highlight what feeds it", { type: "trace", direction: "up" }),
    button("Trace ↓", "Highlight what it feeds", { type: "trace", direction: "down" }),
  ];
  const header = h(
    "header",
    {},
    h("div", { class: "gk-details-title" }, title),
    name && name !== title ? h("div", { class: "gk-details-name" }, detailsBreakable(name)) : null,
    h("div", { class: "gk-hint" }, subtitle),
    h("div", { class: "gk-details-actions" }, buttons),
  );
  element.replaceChildren(header, ...details.sections.map((section) => detailsSection(section, onAction)));
}

function detailsSection({ title, rows = [], text, alert, histogram, collapsed }, onAction) {
  return h(
    "details",
    { open: !collapsed },
    h("summary", {}, title),
    alert ? h("div", { class: "gk-alert" }, alert) : null,
    histogram && detailsHistogram(histogram),
    text ? h("div", { class: "gk-prose" }, text) : null,
    h("div", { class: "gk-rows" }, rows.map((row) => detailsRow(row, onAction))),
  );
}

function detailsRow({ label, text, note, link, tone }, onAction) {
  const onclick = () => onAction({ type: "reveal", id: link });
  return [
    label ? h("div", { class: `gk-row-label${tone ? ` gk-tone-${tone}` : ""}` }, label) : null,
    h(
      "div",
      { class: label ? "gk-row-text" : "gk-row-text gk-row-wide" },
      link ? h("button", { class: tone ? "gk-link gk-quiet" : "gk-link", onclick }, detailsBreakable(text)) : detailsBreakable(text),
      note ? h("div", { class: "gk-row-note" }, detailsBreakable(note)) : null,
    ),
  ];
}

// Lets a long name or shape wrap between its parts.
function detailsBreakable(text) {
  return text.split(/(?<=[/,*[])/).map((part) => [part, h("wbr")]);
}

function detailsHistogram({ counts, low, high }) {
  const most = Math.max(...counts);
  const bars = counts.map((count, bin) => {
    const height = count && Math.max(1.5, (50 * count) / most);
    const title = svgElement("title", {}, count.toLocaleString("en"));
    return svgElement("rect", { x: bin + 0.08, y: 50 - height, width: 0.84, height }, title);
  });
  return h(
    "figure",
    { class: "gk-histogram" },
    svgElement("svg", { viewBox: `0 0 ${counts.length} 50`, preserveAspectRatio: "none", role: "img" }, bars),
    h("figcaption", {}, h("span", {}, low), h("span", {}, high)),
  );
}
