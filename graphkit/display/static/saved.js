// Keeps a widget's static form up to date in the notebook's document, and so in the saved file.
//
// JupyterLab and Notebook route the kernel's `update_display_data` through the request that made the output. They
// forget that request when the tab closes or the page reloads, while the widget lives on. So it writes the output itself.

/** @typedef {{ "text/html": string, "text/plain": string }} Bundle */
/** @typedef {{ length: number, get(at: number): { data: Partial<Bundle> }, set(at: number, output: object): void }} Outputs */

/** Runs once for a widget, whether or not its cell is in view.
 * @param {{ model: WidgetModel<{ _static: Partial<Bundle> }> }} widget */
export function keepSaved({ model }) {
  function write() {
    const data = model.get("_static");
    /** @type {Iterable<{ outputs?: Outputs }> | undefined} Other front ends give no way to their document. */
    const cells = model.widget_manager?.context?.model?.cells;
    if (!cells || !data["text/html"]) return;
    const mark = `class="gk-static gk-static-${model.get("layout")?.model_id}"`;
    for (const { outputs } of cells) {
      for (let at = 0; outputs && at < outputs.length; at++) {
        const html = [outputs.get(at).data["text/html"]].flat().join("");
        if (html !== data["text/html"] && html.includes(mark)) {
          outputs.set(at, { output_type: "display_data", data, metadata: {} });
        }
      }
    }
  }
  model.on("change:_static", write);
  write();
}
