// Small helpers for building elements. Text always becomes a text node, never markup.

function h(tag, attributes = {}, ...children) {
  return filledElement(document.createElement(tag), attributes, children);
}

function svgElement(tag, attributes = {}, ...children) {
  return filledElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filledElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on") && typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

// Tells the styles of the static output that the widget has taken its place, and keeps the notebook's shortcuts
// and formula typesetting out.
function markLive(element, model) {
  element.classList.add("gk-root", "gk-live", "tex2jax_ignore", "mathjax_ignore");
  element.classList.add(`gk-live-${model.get("layout")?.model_id ?? ""}`);
  element.setAttribute("data-lm-suppress-shortcuts", "true");
}
