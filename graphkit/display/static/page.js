// Viewers on an exported page. With no kernel to lay out anything new, they pan, zoom and show details.

for (const element of document.querySelectorAll(".gk-frozen")) {
  const { scene, details } = JSON.parse(element.querySelector("script").textContent);
  element.replaceChildren();
  let side = "after";
  const viewer = new Viewer(element, scene, {
    onAction(action) {
      if (action.type !== "select" && action.type !== "reveal") return;
      side = action.side ?? side;
      const id = action.id;
      const select = (part) => ({ ...part, selected: id, selected_item: id, crumbs: [] });
      const shown = scene.mode ? { ...scene, [side]: select(scene[side]) } : select(scene);
      const known = details[scene.mode ? `${side} ${id}` : id];
      if (known || id === null) viewer.show({ scene: shown, details: known });
    },
  });
  viewer.canvas.wheelZooms = element.matches(".gk-tall");
  viewer.show({ scene, details: null });
}
