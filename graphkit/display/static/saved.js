// Keeps a widget's static form up to date in the notebook's document, and so in the saved file.
//
// JupyterLab and Notebook route the kernel's `update_display_data` through the request that made the output. They
// forget that request when the tab closes or the page reloads, while the widget lives on. So it writes the output itself.
// It also asks again for a view that the widget manager has given up.

/** @typedef {{ "text/html": string, "text/plain": string }} Bundle */
/** @typedef {{ length: number, get(at: number): { data: Partial<Bundle>, toJSON(): object }, set(at: number, output: object): void }} Outputs */

/** Runs once for a widget, whether or not its cell is in view.
 * @param {{ model: WidgetModel<{ _static: Partial<Bundle> }> }} widget */
export function keepSaved({ model }) {
  const name = `gk-static-${model.get("layout")?.model_id}`;

  /** Where the static form is in the document. The view is the next output. */
  function* places() {
    /** @type {Iterable<{ outputs?: Outputs }>} Other front ends give no way to their document. */
    const cells = model.widget_manager?.context?.model?.cells ?? [];
    for (const { outputs } of cells) {
      for (let at = 0; outputs && at < outputs.length; at++) {
        const html = [outputs.get(at).data["text/html"]].flat().join("");
        if (html.includes(`class="gk-static ${name}"`)) yield { outputs, at, html };
      }
    }
  }

  function write() {
    const data = model.get("_static");
    if (!data["text/html"]) return;
    for (const { outputs, at, html } of places()) {
      if (html !== data["text/html"]) outputs.set(at, { output_type: "display_data", data, metadata: {} });
    }
  }

  whenGivenUp(document.querySelector(`.jp-OutputArea-child:has(.${name}) + *`), () => {
    const [place] = places();
    place?.outputs.set(place.at + 1, place.outputs.get(place.at + 1).toJSON());
  });
  model.on("change:_static", write);
  write();
}

/** After a reload the manager looks for a widget for 2 s, and again once all are restored. One that comes between its
 * last look and its giving up is "not found" for good. @param {Element | null} output @param {() => void} retry */
function whenGivenUp(output, retry) {
  if (!output) return;
  const changes = new MutationObserver(check);
  function check() {
    const isLive = output?.querySelector(".gk-live");
    if (!isLive && !output?.textContent.endsWith("model not found")) return;
    changes.disconnect();
    if (!isLive) retry();
  }
  changes.observe(output, { childList: true, subtree: true });
  check();
}
