// A tensor's histogram and a slice of it, which the kernel works out only when they are shown.

import { button, iconButton, numeral } from "./controls.js";
import { div, fill, h, handleKey, span, svg } from "./dom.js";

const [WIDTH, TALLEST, LOWEST] = [260, 140, 22];
const WINDOW = [8, 4];
const PATIENCE_MILLISECONDS = 4000;
const [NAN, INFINITY, BLUE, WHITE, ORANGE] = [
  [230, 0, 170],
  [0, 170, 90],
  [33, 102, 172],
  [247, 247, 247],
  [204, 76, 2],
];

// An activation is had by running the model again. Where that proved slow, the next one waits for a click.
const slow = /** @type {WeakMap<AskTensor, boolean>} */ (new WeakMap());

export function histogramOf(/** @type {Bins} */ { counts, low, high }) {
  const most = Math.max(...counts);
  // With outliers, which are what one looks for, all but one bar would be too low to see.
  const isPeaked = most > counts.reduce((sum, count) => sum + count) / 3 && most > 100;
  const scale = isPeaked ? Math.log1p : Number;
  const bars = counts.map((count, bin) => {
    const height = count && Math.max(1.5, (50 * scale(count)) / scale(most));
    return svg("rect", { x: bin + 0.08, y: 50 - height, width: 0.84, height }, svg("title", {}, numeral(count)));
  });
  const plot = svg("svg", { viewBox: `0 0 ${counts.length} 50`, preserveAspectRatio: "none", role: "img" }, bars);
  const labels = [low, isPeaked ? "log" : "", high].map((text) => h("span", {}, text));
  return h("figure", { class: "gk-histogram" }, plot, h("figcaption", {}, labels));
}

export class TensorView {
  #isAsked = false;
  #slice = /** @type {Slice | null} */ (null);
  #index = h("input", { type: "text", class: "gk-field", spellcheck: "false", "aria-label": "Slice" });
  #back = iconButton("left", "Previous slice", () => this.#step(-1));
  #forward = iconButton("right", "Next slice", () => this.#step(1));
  #whole = iconButton("expand", "Back to the whole slice", () => this.#load(this.#zoomedFrom));
  #zoomedFrom = /** @type {string | null} */ (null);
  #chooser = div("gk-slice-index", this.#index, this.#whole, this.#back, this.#forward);
  #offer = button("Show its numbers", () => this.#load(null), { kind: "link" });
  #bins = h("div");
  #problem = h("div", { class: "gk-tone-error", role: "alert" });
  #part = h("div");
  #visit = /** @type {number | null} */ (null);
  #visits = h("input", { type: "range", min: 0, "aria-label": "Visit" });
  #visitLabel = h("span");
  #visitRow = h("label", { class: "gk-visit", hidden: true }, this.#visitLabel, this.#visits);
  el = div("gk-tensor", this.#visitRow, this.#chooser, this.#problem, div("gk-tensor-views", this.#part, this.#bins));

  /** @param {Id} item @param {AskTensor} ask @param {boolean} eager */
  constructor(item, ask, eager) {
    this.item = item;
    this.ask = ask;
    this.#chooser.hidden = true;
    this.#index.title = "An index as NumPy takes it, such as 0, 3, :, 10:20";
    this.#index.onkeydown = (event) => {
      event.stopPropagation();
      handleKey(event, { enter: () => this.#load(this.#index.value) });
    };
    this.#visits.oninput = () => fill(this.#visitLabel, `Visit ${numeral(+this.#visits.value)}`);
    this.#visits.onkeydown = (event) => event.stopPropagation();
    this.#visits.onchange = () => {
      this.#visit = +this.#visits.value;
      this.#load(null);
    };
    const isWanted = eager && !slow.get(ask);
    fill(this.#part, isWanted ? span("gk-hint", "Reading…") : this.#offer);
    if (isWanted) this.#loadOnceShown();
  }

  /** The panel may be hidden as yet. Whoever walks along the graph with the arrow keys does not wait for each value. */
  #loadOnceShown() {
    const load = () => {
      if (!this.el.checkVisibility() || this.#isAsked) return;
      this.#isAsked = true;
      watcher.disconnect();
      this.#load(null);
    };
    const watcher = new ResizeObserver(() => setTimeout(load, 200));
    watcher.observe(this.el);
  }

  /** @param {string | null} index @param {string | null} zoomedFrom */
  async #load(index, zoomedFrom = null) {
    const started = Date.now();
    try {
      const {
        slice,
        histogram: bins,
        visit = 0,
        visits = 1,
      } = await this.ask({ item: this.item, index, visit: this.#visit });
      if (!this.#slice) slow.set(this.ask, Date.now() - started > PATIENCE_MILLISECONDS);
      if (bins !== undefined) fill(this.#bins, bins && histogramOf(bins));
      this.#visitRow.hidden = visits < 2;
      Object.assign(this.#visits, { max: visits - 1, value: visit });
      fill(this.#visitLabel, `Visit ${numeral(visit)}`);
      this.#zoomedFrom = zoomedFrom;
      this.#show(slice);
    } catch (failure) {
      if (!this.#slice) fill(this.#part, this.#offer);
      fill(this.#problem, /** @type {Failure} */ (failure).message);
    }
  }

  #show(/** @type {Slice} */ slice) {
    this.#slice = slice;
    const [axis, { index, shape, picture }] = [steppedAxis(slice), slice];
    this.#index.value = index.join(", ");
    this.#chooser.hidden = shape.length === 0;
    this.#whole.hidden = this.#zoomedFrom === null;
    this.#back.hidden = this.#forward.hidden = axis < 0;
    this.#back.disabled = +index[axis] === 0;
    this.#forward.disabled = +index[axis] === shape[axis] - 1;
    fill(this.#problem);
    const zoom = (/** @type {string} */ text) => this.#load(text, index.join(", "));
    fill(this.#part, picture ? heatMap(slice, picture, zoom) : grid(slice));
  }

  #step(/** @type {number} */ by) {
    const slice = this.#slice;
    if (slice) this.#load(slice.index.map((text, axis) => (axis === steppedAxis(slice) ? +text + by : text)).join());
  }
}

/** The last axis that is fixed at one of several places. */
function steppedAxis(/** @type {Slice} */ { index, shape }) {
  return index.findLastIndex((text, axis) => !text.includes(":") && shape[axis] > 1);
}

function grid(/** @type {Slice} */ { cells = [], left_out = 0 }) {
  const cell = (/** @type {string} */ text) => span(/^-?(nan|inf)$/.test(text) ? "gk-tone-error" : "", text);
  const el = div("gk-slice-grid", cells.flat().map(cell));
  el.style.setProperty("--gk-columns", `${cells[0]?.length ?? 1}`);
  return [el, (left_out > 0 || !cells.length) && span("gk-hint", left_out ? `and ${numeral(left_out)} more` : "Empty")];
}

const figure = (/** @type {number} */ number) => `${+number.toPrecision(4)}`.replace("Infinity", "inf");

/** @param {Slice} slice @param {Pixels} picture @param {(index: string) => void} onZoom */
function heatMap({ index, spans = [] }, { size: [rows, columns, channels], blocks, numbers: encoded, range }, onZoom) {
  const numbers = new Float32Array(Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0)).buffer);
  const at = (/** @type {number} */ pixel) => [...numbers.subarray(pixel * channels, (pixel + 1) * channels)];
  const image = new ImageData(columns, rows);
  for (let pixel = 0; pixel < rows * columns; pixel++) image.data.set([...colorOf(at(pixel), range), 255], 4 * pixel);
  const canvas = h("canvas", { width: columns, height: rows, role: "img", title: "Click for the numbers there" });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  const aspect = (columns * blocks[1]) / (rows * blocks[0]);
  const width = channels === 3 || aspect > 0.5 ? Math.min(WIDTH, TALLEST * aspect) : WIDTH;
  const height = Math.min(TALLEST, Math.max(LOWEST, width / aspect, Math.min(rows * 3, 64)));
  canvas.style.aspectRatio = `${width / height}`;

  const isReduced = blocks[0] * blocks[1] > 1;
  const keys = [
    channels === 1 && range.map((end) => key([end], range, figure(end))),
    numbers.some(Number.isNaN) && key([NaN], range, "NaN"),
    numbers.some((number) => Math.abs(number) === Infinity) && key([Infinity], range, "inf"),
    isReduced && h("span", {}, `${channels === 1 ? "largest of each" : "shrunk by"} ${blocks.join("×")}`),
  ];
  const caption = h("figcaption", {}, keys);
  /** The pixel under the pointer, and for each axis in view its first element's place in the tensor. */
  function pointed(/** @type {MouseEvent} */ { offsetX, offsetY }) {
    /** @type {(share: number, count: number) => number} */
    const cell = (share, count) => Math.max(0, Math.min(count - 1, Math.floor(share * count)));
    const cells = [cell(offsetY / canvas.clientHeight, rows), cell(offsetX / canvas.clientWidth, columns)];
    const places = spans.map(({ axis, start, step }, order) => {
      const side = order + 2 - spans.length;
      return { axis, side, place: start + step * blocks[side] * cells[side] };
    });
    return { pixel: cells[0] * columns + cells[1], places };
  }
  canvas.onpointerleave = () => fill(caption, keys);
  canvas.onpointermove = (event) => {
    const { pixel, places } = pointed(event);
    const where = `${isReduced ? "from " : ""}[${places.map(({ place }) => place).join(", ")}]`;
    fill(caption, `${where}: ${at(pixel).map(figure).join(", ")}`);
  };
  canvas.onclick = (event) => {
    const zoomed = index.map((text) => (text.includes(":") ? `${parseInt(text) || 0}` : text));
    for (const { axis, side, place } of pointed(event).places) {
      zoomed[axis] = `${place}:${place + (spans.length === 1 ? WINDOW[0] * WINDOW[1] : WINDOW[side])}`;
    }
    onZoom(zoomed.join());
  };
  return h(
    "figure",
    { class: "gk-slice-picture", style: `--gk-width: ${width}px`, "data-wide": width > 190 },
    canvas,
    caption,
  );
}

/** @param {number[]} numbers @param {number[]} range @param {string} label */
function key(numbers, range, label) {
  return h("span", {}, h("i", { style: `background: rgb(${colorOf(numbers, range).join(" ")})` }), label);
}

/** Three numbers are red, green and blue. One is orange above zero and blue below it.
 * @param {number[]} numbers @param {number[]} range */
function colorOf(numbers, [low, high]) {
  if (numbers.some(Number.isNaN)) return NAN;
  if (!numbers.every(Number.isFinite)) return INFINITY;
  if (numbers.length === 3) return numbers.map((number) => (255 * (number - low)) / (high - low || 1));
  const [number] = numbers;
  // The root keeps small numbers visible beside an outlier.
  const share = Math.sqrt(Math.min(1, Math.abs(number) / (Math.max(high, -low) || 1)));
  return (number < 0 ? BLUE : ORANGE).map((end, part) => WHITE[part] + share * (end - WHITE[part]));
}
