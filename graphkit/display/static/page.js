// The entry of an exported page. With no kernel to lay out anything new, a folded group opens as a page of its own.

import { all, fill } from "./dom.js";
import { createViewer } from "./viewer.js";

function showFrozen(/** @type {Element} */ el) {
  /** @type {Frozen} */
  let { scene, pages, details, documentation } = JSON.parse(all(el, "script")[0].textContent);
  /** Each canvas's side, which is null for a single diagram. @type {(Side | null)[]} */
  const sides = scene.mode ? ["before", "after"] : [null];
  let active = sides[sides.length - 1];
  /** @type {(side: Side | null | undefined, id: Action["id"]) => string} */
  const key = (side, id) => (side ? `${side} ${id}` : `${id}`);
  const sceneOn = (/** @type {Side | null} */ side) => /** @type {Scene} */ (scene.mode && side ? scene[side] : scene);
  /** @type {(side: Side | null, part: Scene) => AnyScene} */
  const withSide = (side, part) => (scene.mode && side ? { ...scene, [side]: part } : part);

  function show(/** @type {Action["id"]} */ id) {
    const known = details[key(active, id)];
    const sections = known?.sections.map((section) => (typeof section === "string" ? documentation[section] : section));
    viewer.show({
      scene: withSide(active, { ...sceneOn(active), selected: id ?? null, selected_item: id ?? null }),
      details: known && { ...known, sections },
    });
    for (const group of all(el, ".gk-group")) {
      const side = /** @type {Side | undefined} */ (group.closest("[data-side]")?.getAttribute("data-side"));
      group.classList.toggle("gk-opens", key(side, group.dataset.id) in pages);
    }
  }

  /** Turns each side that has it to the group's page. A crumb without a page leads to the next one out. */
  function turnTo(/** @type {Id} */ id, /** @type {boolean} */ outwards) {
    const crumbs = sceneOn(active).crumbs.map((crumb) => crumb.id);
    const candidates = outwards && crumbs.includes(id) ? crumbs.slice(0, crumbs.indexOf(id) + 1).reverse() : [id];
    for (const side of sides) {
      const page = candidates.map((group) => pages[key(side, group)]).find(Boolean);
      if (page) scene = withSide(side, page);
    }
    show(null);
  }

  const viewer = createViewer(scene, ({ type, id, side }) => {
    active = side ?? active;
    if (id && (type === "enter" || type === "unfold")) turnTo(id, type === "enter");
    else if (id === null || details[key(active, id)]) show(id);
  });
  fill(el, viewer.el);
  show(null);
}

all(document.body, ".gk-frozen").forEach(showFrozen);
