// The entry of an exported page. With no kernel to lay out anything new, a folded group opens as a page of its own.

import { all, fill } from "./dom.js";
import { createViewer } from "./viewer.js";

function showFrozen(/** @type {Element} */ el) {
  /** @type {Frozen} */
  let { scene, pages, details, documentation } = JSON.parse(all(el, "script")[0].textContent);
  let side = /** @type {Side} */ ("after");
  const detailsOf = (/** @type {Action["id"]} */ id) => details[scene.mode ? `${side} ${id}` : `${id}`];

  function show(/** @type {Action["id"]} */ id) {
    const [selection, known] = [{ selected: id ?? null, selected_item: id ?? null }, detailsOf(id)];
    const sections = known?.sections.map((section) => (typeof section === "string" ? documentation[section] : section));
    viewer.show({
      scene: scene.mode ? { ...scene, [side]: { ...scene[side], ...selection } } : { ...scene, ...selection },
      details: known && { ...known, sections },
    });
    for (const group of all(el, ".gk-group")) group.classList.toggle("gk-opens", `${group.dataset.id}` in pages);
  }

  const viewer = createViewer(scene, ({ type, id, side: from }) => {
    side = from ?? side;
    if (id && (type === "enter" || type === "unfold")) {
      const outwards = scene.mode ? [] : scene.crumbs.map((crumb) => crumb.id).reverse();
      const candidates = type === "enter" ? outwards.slice(outwards.indexOf(id)) : [id];
      scene = candidates.map((group) => pages[group]).find(Boolean) ?? scene;
      show(null);
    } else if (id === null || detailsOf(id)) show(id);
  });
  fill(el, viewer.el);
  show(null);
}

all(document.body, ".gk-frozen").forEach(showFrozen);
