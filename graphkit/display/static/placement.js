// Where boxes lie in the picture and on screen, and the moves that bring them into view.

import { all } from "./dom.js";
import { distance } from "./viewport.js";
/** @import { Viewport } from "./viewport.js" */

/** @typedef {Point & Size} Bounds */
/** A box, or with `area` a frame. A frame may go on in the next columns: `extent` takes in those parts too.
 * @typedef {Bounds & { id: Id, el: Element | null, area?: Element, extent: Bounds }} Place */
/** @typedef {Map<Id | null | undefined, Place>} Places */

const LARGEST_FIT = 1.2;
/** The breadcrumbs lie over the top margin. */
const MARGIN = { top: 36, rest: 14 };
const NOTABLE = [".gk-divergent, .gk-failed, .gk-nan, .gk-inf", ".gk-added, .gk-removed, .gk-changed", ".gk-error"];

/** Reads attributes, so that it works while the canvas is hidden. @returns {Places} */
export function placesIn(/** @type {Element} */ layer) {
  /** @type {(el: Element | null, ...names: string[]) => number[]} */
  const numbers = (el, ...names) => names.map((name) => Number(el?.getAttribute(name)));
  const frames = all(layer, ".gk-area").map((area) => {
    const [id, [x, y, width, height]] = [String(area.dataset.area), numbers(area, "x", "y", "width", "height")];
    return { id, el: layer.querySelector(`.gk-frame[data-id="${id}"]`), area, x, y, width, height };
  });
  const boxes = all(layer, ".gk-item").map((el) => {
    const [x, y] = (el.getAttribute("transform")?.match(/-?[\d.]+/g) ?? []).map(Number);
    const [width, height] = numbers(el.querySelector(".gk-card"), "width", "height");
    return { id: String(el.dataset.id), el, x, y, width, height };
  });
  const places = /** @type {Places} */ (new Map());
  for (const part of [...frames, ...boxes]) {
    places.set(part.id, { ...part, extent: union(part, places.get(part.id)?.extent ?? part) });
  }
  return places;
}

/** @param {Bounds} a @param {Bounds} b @returns {Bounds} */
function union(a, b) {
  const [x, y] = [Math.min(a.x, b.x), Math.min(a.y, b.y)];
  const [right, bottom] = [Math.max(a.x + a.width, b.x + b.width), Math.max(a.y + a.height, b.y + b.height)];
  return { x, y, width: right - x, height: bottom - y };
}

const boxesOf = (/** @type {Places} */ places) => [...places.values()].filter((place) => !place.area);

export function middle(/** @type {Place} */ place) {
  return { x: place.x + place.width / 2, y: place.y + (place.area ? 14 : place.height / 2) };
}

/** @type {<T>(items: T[], cost: (item: T) => number) => T | undefined} */
const minBy = (items, cost) => items.sort((a, b) => cost(a) - cost(b))[0];

/** @param {Viewport} viewport @param {Place[]} places */
export function mostCentral(viewport, places) {
  const { centre } = viewport;
  return minBy(places, (place) => distance(viewport.toScreen(middle(place)), centre));
}

/** Up and down follow an edge, the straightest first; left and right go to the nearest box on that side.
 * @param {Places} places @param {(Id | undefined)[][]} edges @param {Place | undefined} here @param {Point} heading */
export function neighbour(places, edges, here, heading) {
  if (!here || here.area) {
    const { x = 0, y = 0 } = here ?? {};
    return minBy(boxesOf(places), (box) => (box.x < x || box.y < y ? 1e9 : box.y + box.x / 100));
  }
  const { x, y } = middle(here);
  if (heading.x) {
    const beside = boxesOf(places).filter((box) => (middle(box).x - x) * heading.x > 20);
    return minBy(beside, (box) => Math.abs(middle(box).x - x) + 4 * Math.abs(middle(box).y - y));
  }
  const [own, far] = heading.y > 0 ? [0, 1] : [1, 0];
  const leaving = edges.filter((edge) => edge[own] === here.id && edge[far] !== here.id);
  const ends = leaving.flatMap((edge) => places.get(edge[far]) ?? []);
  return minBy(ends, (end) => distance(middle(end), { x, y }));
}

/** The one group that was folded or unfolded between two layouts, or null. @param {Places} before @param {Places} after */
export function toggled(before, after) {
  const changed = [...after.values()].filter(({ id, area }) => before.has(id) && !area !== !before.get(id)?.area);
  // Unfolding one group may fold others to make room.
  const unfolded = changed.filter(({ area }) => area);
  const candidates = unfolded.length ? unfolded : changed;
  return candidates.length === 1 ? candidates[0].id : null;
}

/** What to hold still through a new layout: the most central box on screen, or else the most central place.
 * @param {Viewport} viewport @param {Place[]} places */
export function anchor(viewport, places) {
  const seen = places.filter((place) => !place.area && touches(viewport, place));
  return mostCentral(viewport, seen.length ? seen : places);
}

/** The topmost box with the gravest kind of mark. */
export function firstNotable(/** @type {Places} */ places) {
  const boxes = boxesOf(places).sort((a, b) => a.y - b.y);
  return NOTABLE.map((marks) => boxes.find((box) => box.el?.matches(marks))).find(Boolean);
}

/** The picture's top, amid the boxes down to `depth`. @param {Places} places @param {number} depth */
export function top(places, depth) {
  const across = boxesOf(places).flatMap((box) => (box.y < depth ? middle(box).x : []));
  return { x: across.sort((a, b) => a - b)[across.length >> 1] ?? 0, y: 0 };
}

/** @type {(screen: Size, picture: Size) => number} */
export const fitScale = (screen, { width, height }) =>
  Math.min(LARGEST_FIT, screen.width / width, screen.height / height);

/** @type {(size: Size) => Size} */
export const withMargins = ({ width, height }) => ({ width: width + 4 * MARGIN.rest, height: height + 2 * MARGIN.top });

/** Centres `point`, as far as `closeGaps` allows.
 * @param {Viewport} viewport @param {Size} picture @param {Point} point @param {number} scale */
export function centreOn(viewport, picture, point, scale) {
  viewport.pin(point, viewport.centre, scale);
  closeGaps(viewport, picture);
}

/** On each axis, centres a picture that fits, and leaves no empty margin beside one that does not.
 * @param {Viewport} viewport @param {Size} picture */
export function closeGaps(viewport, picture) {
  /** @type {(start: number, size: number, room: number) => number} */
  const offset = (start, size, room) => (size <= room ? (room - size) / 2 : Math.min(0, Math.max(room - size, start)));
  const { x, y, scale, width, height } = viewport;
  viewport.set(offset(x, picture.width * scale, width), offset(y, picture.height * scale, height));
}

/** Whether any of a place lies in a part of the screen.
 * @param {Viewport} viewport @param {Place} place @param {Bounds} part */
export function touches(viewport, place, part = { x: 0, y: 0, width: viewport.width, height: viewport.height }) {
  const [corner, { scale }] = [viewport.toScreen(place), viewport];
  const [x, y] = [corner.x - part.x, corner.y - part.y];
  return x < part.width && y < part.height && x + place.width * scale > 0 && y + place.height * scale > 0;
}

/** @type {(viewport: Viewport, places: Places) => boolean} */
export const showsABox = (viewport, places) => boxesOf(places).some((box) => touches(viewport, box));

/** Makes the least move that shows a place. Of a frame that is too large it shows the top, and the first box there.
 * @param {Viewport} viewport @param {Place} place @param {Places} places */
export function bringIntoView(viewport, place, places) {
  const inside = boxesOf(places).filter(({ x, y }) => x > place.x && x < place.x + place.width && y > place.y);
  const first = place.area && minBy(inside, ({ x, y }) => y + x / 100);
  for (const target of first ? [place.extent, place, first] : [place]) {
    const { x, y } = shiftIntoView(viewport, target);
    viewport.set(viewport.x + x, viewport.y + y);
  }
}

/** The least move that brings a place on screen; of one that is too large, its top left corner.
 * @param {Viewport} viewport @param {Bounds} place */
function shiftIntoView(viewport, place) {
  const [{ x, y }, { scale, width, height }] = [viewport.toScreen(place), viewport];
  /** @type {(start: number, size: number, low: number, high: number) => number} */
  const shift = (start, size, low, high) => Math.max(low - start, Math.min(0, high - start - size));
  return {
    x: shift(x, place.width * scale, MARGIN.rest, width - MARGIN.rest),
    y: shift(y, place.height * scale, MARGIN.top, height - MARGIN.rest),
  };
}
