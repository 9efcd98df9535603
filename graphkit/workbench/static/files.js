// The forms that bring a model in and take results out.

import { button, icon } from "../../display/static/controls.js";
import { div, fill, h, setAttributes } from "../../display/static/dom.js";
import { code, form, heading, hint, labelled, row, spacer, strong, submitButton, textField } from "./parts.js";
import { download, upload } from "./transfer.js";
/** @import { Workbench } from "./workbench.js" */

const SAMPLE = "graph(%x : Float(2, 3)):\n  %y : Float(2, 3) = aten::relu(%x)\n  return (%y)";
const EXPORTS = [
  { kind: "model", suffix: ".onnx", title: "Model", about: "ONNX, with all the steps so far" },
  { kind: "report", suffix: ".html", title: "Report", about: "Findings, steps, verdict and diagrams in one page" },
  { kind: "picture", suffix: ".svg", title: "Picture", about: "The diagram as it is unfolded now" },
  { kind: "dot", suffix: ".dot", title: "Graphviz", about: "The same diagram as DOT" },
  { kind: "code", suffix: ".py", title: "Code", about: "Python that replays the steps" },
];

/** With `compare`, the model becomes "before" instead of replacing the open one. */
export function openForm(/** @type {Workbench} */ bench, { compare = false } = {}) {
  /** @type {(kind: string, source: string | File[], init_net?: string) => void} */
  const open = (kind, given, init_net = "") =>
    bench.task(Array.isArray(given) ? "Uploading" : "Opening", async (progress) => {
      const source = Array.isArray(given) ? await upload(bench.channel, given, progress) : given;
      progress("Opening");
      const outcome = await bench.channel.request("open", { kind, source, compare, init_net });
      bench.closeDialog();
      bench.el.scrollIntoView({ block: "nearest" }); // An empty workbench has just grown to the notebook's height.
      if (compare) bench.drawer.openKind("changes");
      return outcome;
    });
  const examples = Object.entries(bench.summary.examples).map(([name, about]) =>
    h("button", { type: "button", onclick: () => open("example", name) }, code(name), h("span", {}, about)),
  );
  return div(
    "gkw-open",
    compare && div("gkw-open-wide", hint('The model that you choose becomes "before". Swap then exchanges the two.')),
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
  const footer = row(hint("A printed ONNX, PyTorch or Caffe2 graph."), spacer(), submitButton("Open text"));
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

/** The chosen kind decides what is written, and the kernel adds its suffix to a name that lacks it. */
export function exportForm(/** @type {Workbench} */ bench) {
  const { model, position, preview } = bench.summary;
  if (preview) return previewFirst(bench, preview);
  const stem = model.name.replace(/\.\w+$/, "").replace(/[^\p{L}\p{N}._-]+/gu, "_") + (position ? ".edited" : "");
  const warning = h("div", { class: "gkw-replace", role: "alert" });
  const path = textField({ value: `${stem}.onnx`, required: true });
  const named = () => EXPORTS.findIndex(({ suffix }) => path.value.toLowerCase().endsWith(suffix));
  const radios = EXPORTS.map(({ suffix }, index) => {
    function onclick() {
      path.value = path.value.slice(0, path.value.length - (EXPORTS[named()]?.suffix.length ?? 0)) + suffix;
      path.oninput = null;
    }
    return h("input", { type: "radio", name: "kind", checked: index === 0, onclick });
  });
  // Until a kind is chosen, a typed suffix chooses it.
  path.oninput = () => (radios[Math.max(named(), 0)].checked = true);
  const kind = () => EXPORTS[radios.findIndex((radio) => radio.checked)].kind;
  const overwrite = button("Replace it", () => save(true));
  async function save(replace = false) {
    const answer = await bench.run("save", { path: path.value, replace, kind: kind() }, "Saving");
    if (answer?.exists) fill(warning, icon("warning"), h("span", {}, answer.warning), spacer(), overwrite);
    else if (answer) bench.closeDialog();
  }
  async function fetchFile() {
    const file = { name: path.value, kind: kind() };
    const done = await bench.task("Preparing the file", (progress) => download(bench.channel, file, progress));
    if (done) bench.closeDialog();
  }
  const kinds = EXPORTS.map(({ suffix, title, about }, index) =>
    h("label", { class: "gkw-choice" }, radios[index], strong(title), hint(about), code(suffix)),
  );
  const choices = h("div", { role: "radiogroup", "aria-label": "What to export" }, kinds);
  const buttons = [button("Download", fetchFile, { symbol: "export" }), submitButton("Save")];
  const footer = row(hint("Save writes on the kernel's machine."), spacer(), buttons);
  const sheet = form(() => save(), choices, labelled("File", path), warning, footer);
  return setAttributes(sheet, { class: "gkw-form gkw-export", oninput: () => fill(warning) });
}

/** Asks whether the export is to hold what is previewed. @param {Workbench} bench @param {Step} preview */
function previewFirst(bench, { label }) {
  const end = (/** @type {boolean} */ accept) => async () => {
    if (!(await bench.run("end_preview", { accept }))) return;
    const next = exportForm(bench);
    sheet.replaceWith(next);
    next.querySelector("input")?.focus();
  };
  const buttons = [button("Cancel the preview", end(false)), button("Apply it", end(true), { kind: "primary" })];
  const about = h("p", {}, strong(label), " is only previewed. An export holds it only once it is applied.");
  const sheet = div("gkw-form gkw-export", about, row(spacer(), buttons));
  return sheet;
}
