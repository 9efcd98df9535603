// The forms that bring a model in and take results out.

import { button, icon } from "../../display/static/controls.js";
import { div, fill, h, setAttributes } from "../../display/static/dom.js";
import { code, form, heading, hint, labelled, row, spacer, strong, submitButton, textField } from "./parts.js";
import { download, upload } from "./transfer.js";
/** @import { Workbench } from "./workbench.js" */

const SAMPLE = "graph(%x : Float(2, 3)):\n  %y : Float(2, 3) = aten::relu(%x)\n  return (%y)";
const EXPORTS = [
  [".onnx", "Model", "ONNX, with all the steps so far"],
  [".html", "Report", "Diagram, findings and before/after in one page"],
  [".svg", "Picture", "The diagram as it is unfolded now"],
  [".dot", "Graphviz", "The same diagram as DOT"],
  [".py", "Code", "Python that replays the steps"],
];

/** With `compare`, the model becomes "before" instead of replacing the open one. */
export function openForm(/** @type {Workbench} */ bench, { compare = false } = {}) {
  /** @type {(kind: string, source: string | File[], init_net?: string) => void} */
  const open = (kind, given, init_net = "") =>
    bench.task(Array.isArray(given) ? "Uploading" : "Opening", async (progress) => {
      const source = Array.isArray(given) ? await upload(bench.channel, given, progress) : given;
      progress("Opening");
      await bench.channel.request("open", { kind, source, compare, init_net });
      bench.closeDialog();
      if (compare) bench.drawer.openKind("changes");
    });
  const examples = Object.entries(bench.summary.examples).map(([name, about]) =>
    h("button", { type: "button", onclick: () => open("example", name) }, code(name), h("span", {}, about)),
  );
  return div(
    "gkw-open",
    dropZone((files) => open("upload", files)),
    pasteForm((text) => open("paste", [new File([text], "pasted.txt")])),
    pathForm((path, initNet) => open("path", path, initNet)),
    div("gkw-open-wide gkw-form", heading("Examples"), div("gkw-examples", examples)),
  );
}

function dropZone(/** @type {(files: File[]) => void} */ onFiles) {
  const take = (/** @type {FileList | null | undefined} */ files) => files?.length && onFiles([...files]);
  const chooser = h("input", { type: "file", multiple: true, "aria-label": "Upload a model" });
  chooser.onchange = () => {
    take(chooser.files);
    chooser.value = "";
  };
  const text = [strong("Drop a model here, or browse"), hint("With its external data or its init net, if it has any.")];
  const zone = h("label", { class: "gkw-drop" }, chooser, icon("upload"), text);
  function onDrag(/** @type {DragEvent} */ event) {
    event.preventDefault();
    event.stopPropagation();
    zone.classList.toggle("gkw-dragging", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer?.files);
  }
  zone.ondragover = zone.ondragleave = zone.ondrop = onDrag;
  return div("gkw-form", heading("Upload"), zone);
}

function pasteForm(/** @type {(text: string) => void} */ onText) {
  const text = h("textarea", { class: "gk-field", required: true, spellcheck: "false", placeholder: SAMPLE });
  const footer = row(hint("TorchScript IR, or ONNX or Caffe2 text."), spacer(), submitButton("Open text"));
  text.ariaLabel = "Pasted graph";
  return form(() => onText(text.value), heading("Paste"), text, footer);
}

function pathForm(/** @type {(path: string, initNet: string) => void} */ onPaths) {
  const path = textField({ required: true, placeholder: "model.onnx", "aria-label": "Path of the model" });
  const initNet = textField({ placeholder: "init_net.pb (Caffe2 only)", "aria-label": "Path of the init net" });
  const content = [heading("On the kernel's machine"), row(path, initNet, submitButton("Open file"))];
  const sheet = form(() => onPaths(path.value, initNet.value), content);
  return setAttributes(sheet, { class: "gkw-form gkw-open-wide" });
}

export function exportForm(/** @type {Workbench} */ bench) {
  const { model, position } = bench.summary;
  const stem = model.name.replace(/\.\w+$/, "").replace(/[^\p{L}\p{N}._-]+/gu, "_") + (position ? ".edited" : "");
  const warning = h("div", { class: "gkw-replace", role: "alert" });
  const path = textField({ value: `${stem}.onnx`, required: true });
  const kinds = EXPORTS.map(([suffix, title, about], index) => {
    const onchange = () => (path.value = path.value.replace(/(\.\w+)?$/, suffix));
    const radio = h("input", { type: "radio", name: "kind", checked: index === 0, onchange });
    return h("label", { class: "gkw-choice" }, radio, strong(title), hint(about), code(suffix));
  });
  const overwrite = button("Replace it", () => save(true));
  async function save(replace = false) {
    const answer = await bench.run("save", { path: path.value, replace }, "Saving");
    if (answer?.exists) fill(warning, icon("warning"), "That file exists.", spacer(), overwrite);
    else if (answer) bench.closeDialog();
  }
  async function fetchFile() {
    const done = await bench.task("Preparing the file", (progress) => download(bench.channel, path.value, progress));
    if (done) bench.closeDialog();
  }
  const choices = h("div", { role: "radiogroup", "aria-label": "What to export" }, kinds);
  const buttons = [button("Download", fetchFile, { symbol: "export" }), submitButton("Save")];
  const footer = row(hint("Save writes on the kernel's machine."), spacer(), buttons);
  const sheet = form(save, choices, labelled("File", path), warning, footer);
  return setAttributes(sheet, { class: "gkw-form gkw-export", oninput: () => fill(warning) });
}
