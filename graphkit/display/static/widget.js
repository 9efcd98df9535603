// A viewer whose actions go to the kernel.

function render({ model, el }) {
  markLive(el, model);
  const viewer = new Viewer(el, model.get("state").scene, {
    onAction(action) {
      viewer.canvas.setBusy(true);
      model.send(action);
    },
    onQuery: (query) => model.send({ type: "search", query }),
  });
  const show = () => viewer.show(model.get("state"));
  const receive = ({ hits, error }) => {
    viewer.canvas.setBusy(false);
    viewer.showError(error);
    if (hits) viewer.search.showHits(hits);
  };
  if (model.get("footer")) el.appendChild(h("div", { class: "gk-tables" })).innerHTML = model.get("footer");
  model.on("change:state", show);
  model.on("msg:custom", receive);
  show();
  return () => {
    model.off("change:state", show);
    model.off("msg:custom", receive);
    viewer.canvas.destroy();
  };
}

export default { render };
