// The forms that bring a model in and take results out.

/** With `compare`, the model becomes "before" instead of replacing the open one. */
function openForm(bench, { compare = false } = {}) {
  const finish = async (kind, source, more = {}) => {
    await bench.channel.request("open", { kind, source, compare, ...more });
    bench.closeDialog();
    if (compare) bench.drawer.open("changes");
  };
  const open = (kind, source, more) => bench.task("Opening", () => finish(kind, source, more));
  const send = (kind, files) =>
    bench.task("Uploading", async (progress) => {
      const ticket = await bench.channel.upload(files, (done) => progress("Uploading", done));
      progress("Opening");
      await finish(kind, ticket);
    });

  const pasted = h("textarea", {
    class: "gkw-field",
    required: true,
    spellcheck: "false",
    "aria-label": "Pasted graph",
    placeholder: "graph(%x : Float(2, 3)):\n  %y : Float(2, 3) = aten::relu(%x)\n  return (%y)",
  });
  const path = textField({ required: true, placeholder: "model.onnx", "aria-label": "Path of the model" });
  const initNet = textField({ placeholder: "init_net.pb (Caffe2 only)", "aria-label": "Path of the init net" });
  const examples = Object.entries(bench.summary.examples).map(([name, about]) =>
    h("button", { type: "button", onclick: () => open("example", name) }, h("code", {}, name), h("span", {}, about)),
  );
  return h(
    "div",
    { class: "gkw-open" },
    h(
      "div",
      { class: "gkw-form" },
      heading("Upload"),
      dropZone((files) => send("upload", files)),
    ),
    form(
      () => send("paste", [new File([pasted.value], "pasted.txt")]),
      heading("Paste"),
      pasted,
      row(hint("A TorchScript print, or ONNX or Caffe2 text."), spacer(), submitButton("Open text")),
    ),
    h(
      "div",
      { class: "gkw-open-wide" },
      form(
        () => open("path", path.value, { init_net: initNet.value }),
        heading("On the kernel's machine"),
        row(path, initNet, submitButton("Open file")),
      ),
    ),
    h(
      "div",
      { class: "gkw-open-wide gkw-form" },
      heading("Examples"),
      h("div", { class: "gkw-examples" }, ...examples),
    ),
  );
}

function dropZone(onFiles) {
  const onchange = () => {
    const files = [...chooser.files];
    chooser.value = "";
    if (files.length) onFiles(files);
  };
  const chooser = h("input", { type: "file", multiple: true, "aria-label": "Upload a model", onchange });
  const onDrag = (event) => {
    event.preventDefault();
    event.stopPropagation();
    zone.classList.toggle("gkw-dragging", event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer.files.length) onFiles([...event.dataTransfer.files]);
  };
  const zone = h(
    "label",
    { class: "gkw-drop", ondragover: onDrag, ondragleave: onDrag, ondrop: onDrag },
    chooser,
    icon("upload"),
    h("strong", {}, "Drop a model here, or browse"),
    hint("With its external data or its init net, if it has any."),
  );
  return zone;
}

const EXPORT_KINDS = [
  [".onnx", "Model", "ONNX, with all the steps so far"],
  [".html", "Report", "Diagram, findings and before/after in one page"],
  [".svg", "Picture", "The diagram as it is unfolded now"],
  [".dot", "Graphviz", "The same diagram as DOT"],
  [".py", "Code", "Python that replays the steps"],
];

function exportForm(bench) {
  const { model, position } = bench.summary;
  const stem = model.name.replace(/\.\w+$/, "").replace(/[^\p{L}\p{N}._-]+/gu, "_") + (position ? ".edited" : "");
  const warning = h("div", { class: "gkw-replace", role: "alert" });
  const path = textField({ value: `${stem}.onnx`, required: true, oninput: () => fill(warning) });
  const kinds = EXPORT_KINDS.map(([suffix, title, about], index) => {
    const onchange = () => {
      path.value = path.value.replace(/(\.\w+)?$/, suffix);
      fill(warning);
    };
    const radio = h("input", { type: "radio", name: "kind", checked: index === 0, onchange });
    return h("label", { class: "gkw-choice" }, radio, h("strong", {}, title), hint(about), h("code", {}, suffix));
  });
  const save = async (replace) => {
    const answer = await bench.run("save", { path: path.value, replace }, "Saving");
    if (answer?.exists)
      fill(
        warning,
        icon("warning"),
        "That file exists.",
        spacer(),
        button("Replace it", () => save(true)),
      );
    else if (answer) bench.closeDialog();
  };
  const download = () =>
    bench.task("Preparing the file", async (progress) => {
      await bench.channel.download(path.value, (done) => progress("Downloading", done));
      bench.closeDialog();
    });
  const sheet = form(
    () => save(false),
    h("div", { role: "radiogroup", "aria-label": "What to export" }, ...kinds),
    labelled("File", path),
    warning,
    row(
      hint("Save writes on the kernel's machine."),
      spacer(),
      button("Download", download, { symbol: "export" }),
      submitButton("Save"),
    ),
  );
  sheet.classList.add("gkw-export");
  return sheet;
}
