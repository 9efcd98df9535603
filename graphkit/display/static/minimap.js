// The whole picture in small, with the part on screen outlined. Shown only when some of the picture is off screen.

import { fill, setAttributes, svg } from "./dom.js";
import { touches } from "./placement.js";

const MAP = { width: 150, height: 170, least: 30, share: 0.2 };
const MARKS = ["error", "warning", "added", "removed", "changed", "divergent", "failed", "nan", "inf"];
const SLACK = 17;

export class Minimap {
  #picture = { width: 1, height: 1 };
  #boxes = svg("g");
  #window = svg("rect", { class: "gk-map-window" });
  el = svg("svg", { class: "gk-minimap", preserveAspectRatio: "none" }, this.#boxes, this.#window);

  constructor(/** @type {import("./viewport.js").Viewport} */ viewport) {
    this.viewport = viewport;
    this.el.onpointerdown = this.el.onpointermove = (event) => this.#goTo(event);
  }

  /** @param {Size} picture @param {import("./placement.js").Places} places */
  show(picture, places) {
    this.#picture = picture;
    this.el.setAttribute("viewBox", `0 0 ${picture.width} ${picture.height}`);
    const boxes = [...places.values()].map(({ el, area, x, y, width, height }) => {
      const mark = area ? "frame" : (MARKS.find((name) => el?.classList.contains(`gk-${name}`)) ?? "box");
      return svg("rect", { class: `gk-map-${mark}`, x, y, width, height });
    });
    fill(this.#boxes, boxes);
  }

  /** @param {import("./placement.js").Place} [selected] the map steps aside for it */
  update(selected) {
    const [{ x, y, scale, width, height }, picture] = [this.viewport, this.#picture];
    const seen = { x: -x / scale, y: -y / scale, width: width / scale, height: height / scale };
    setAttributes(this.#window, seen);
    const room = { x: Math.min(MAP.width, width * MAP.share), y: Math.min(MAP.height, height * MAP.share * 1.5) };
    const mapScale = Math.min(room.x / picture.width, room.y / picture.height);
    const [across, down] = [picture.width, picture.height].map((length) => Math.max(MAP.least, length * mapScale));
    const display = isNeeded(seen, picture) ? "" : "none";
    Object.assign(this.el.style, { width: `${across}px`, height: `${down}px`, display });
    if (this.el.matches(":hover")) return;
    const corner = { x: width - across - SLACK, y: height - down - SLACK, width: across, height: down };
    this.el.classList.toggle(
      "gk-aside",
      Boolean(selected && !selected.area && touches(this.viewport, selected, corner)),
    );
  }

  #goTo(/** @type {PointerEvent} */ { type, buttons, pointerId, clientX, clientY }) {
    if (!buttons) return;
    if (type === "pointerdown") this.el.setPointerCapture(pointerId);
    const { left, top, width, height } = this.el.getBoundingClientRect();
    const x = ((clientX - left) / width) * this.#picture.width;
    this.viewport.panTo({ x, y: ((clientY - top) / height) * this.#picture.height });
  }
}

/** @param {Point & Size} seen @param {Size} picture */
function isNeeded({ x, y, width, height }, picture) {
  const whole = Math.max(x, y, picture.width - x - width, picture.height - y - height) < SLACK;
  // A picture that is only a little too large needs no map, which would cover more than it shows.
  const near = picture.width < 1.4 * width && picture.height < 1.4 * height;
  const lost = Math.abs(2 * x + width - picture.width) > width || Math.abs(2 * y + height - picture.height) > height;
  return !whole && (!near || lost);
}
