// The entry of a diagram in a cell: a viewer with a toolbar, whose actions go to the kernel.

import { Channel } from "./channel.js";
import { scenesOf } from "./comparison.js";
import { errorBox } from "./controls.js";
import { closest, div, fill, h, handleKey, markChosen } from "./dom.js";
import { FocusKeeper } from "./focus.js";
import { markLive } from "./notebook.js";
import { RoomReporter, watchRoom } from "./room.js";
import { keepSaved } from "./saved.js";
import { SearchBox } from "./search.js";
import { viewOptions } from "./view-options.js";
import { createViewer } from "./viewer.js";

const FOOT_PIXELS = 36;

/** @param {{ model: WidgetModel<{ state: ViewerState, header: string, footer: string }>, el: HTMLElement }} widget */
function render({ model, el }) {
  const channel = new Channel(model, el);
  const alert = h("div");
  const fail = (/** @type {Failure} */ failure) => void fill(alert, errorBox(failure));
  async function wait(/** @type {Promise<unknown>} */ answer) {
    fill(alert);
    el.classList.add("gk-busy");
    await answer.catch(fail);
    el.classList.remove("gk-busy");
  }
  const act = (/** @type {Action} */ action) => wait(channel.request("act", { action }));
  const find = (/** @type {string} */ query) => channel.request("search", { query }).catch(fail);
  const focusCanvas = () => viewer.canvas.focus();
  const search = new SearchBox(find, (id) => act({ type: "reveal", id }), focusCanvas);
  const options = viewOptions(act);
  const viewer = createViewer(model.get("state").scene, act, (args) => channel.request("tensor", args));
  const header = div("gk-tables");
  header.innerHTML = model.get("header");
  header.onclick = (event) => {
    const id = closest(event, "[data-id]")?.dataset.id;
    if (id) act({ type: "reveal", id });
  };
  const reporter = new RoomReporter(viewer.body, () => ({ width: 0, height: FOOT_PIXELS }), act);
  function show() {
    reporter.follow(model.get("state").scene);
    viewer.show(model.get("state"));
    options.show(scenesOf(model.get("state").scene)[0]);
    markChosen(header, scenesOf(model.get("state").scene)[0].selected_item ?? undefined);
  }
  viewer.el.prepend(div("gk-toolbar", search.el, options.el), alert);
  viewer.body.onkeydown = (event) => handleKey(event, { "/": () => search.focus() });
  markLive(el, model);
  el.append(header, viewer.el);
  if (model.get("footer")) el.appendChild(div("gk-tables")).innerHTML = model.get("footer");
  model.on("change:state", show);
  show();
  const focus = new FocusKeeper(el, focusCanvas);
  const room = watchRoom(el);
  return () => [viewer.canvas, focus, room, reporter].forEach((part) => part.destroy());
}

export default { initialize: keepSaved, render };
