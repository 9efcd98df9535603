// Viewers on an exported page. With no kernel to lay out anything new, a folded group opens as a page of its own.

function showFrozen(element) {
  const { scene: opening, pages, details, documentation } = JSON.parse(element.querySelector("script").textContent);
  element.replaceChildren();
  let [scene, side] = [opening, "after"];

  function show(id) {
    const select = (part) => ({ ...part, selected: id, selected_item: id });
    const known = details[scene.mode ? `${side} ${id}` : id];
    const sections = known?.sections.map((section) => (typeof section === "string" ? documentation[section] : section));
    viewer.show({
      scene: scene.mode ? { ...scene, [side]: select(scene[side]) } : select(scene),
      details: known && { ...known, sections },
    });
    for (const group of element.querySelectorAll(".gk-group")) group.classList.toggle("gk-opens", group.dataset.id in pages);
  }

  function onAction({ type, id, side: from }) {
    side = from ?? side;
    if (type === "enter" || type === "unfold") {
      const outwards = scene.crumbs?.map((crumb) => crumb.id).reverse() ?? [];
      const candidates = type === "enter" ? outwards.slice(outwards.indexOf(id)) : [id];
      scene = pages[candidates.find((group) => group in pages)] ?? scene;
      show(null);
    } else if (id === null || details[scene.mode ? `${side} ${id}` : id]) show(id);
  }

  const viewer = new Viewer(element, scene, { onAction });
  viewer.canvas.wheelZooms = element.matches(".gk-tall");
  show(null);
}

document.querySelectorAll(".gk-frozen").forEach(showFrozen);
