// Where boxes lie in the picture, and where the picture goes on screen when it opens or changes.

import { all } from "./dom.js";
import { distance } from "./viewport.js";
/** @import { Viewport } from "./viewport.js" */

/** @typedef {Point & Size & { id: Id, el: Element | null, area?: Element }} Place A box, or with `area` a frame. */
/** @typedef {Map<Id | null | undefined, Place>} Places */

export const READABLE_SCALE = 0.85;
const MARGIN = 14;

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
  return new Map([...frames, ...boxes].map((place) => [place.id, place]));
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

/** @type {(screen: Size, picture: Size) => number} */
export const fitScale = (screen, { width, height }) => Math.min(1.1, screen.width / width, screen.height / height);

/** Centres `point`, but leaves no empty margin on an axis where the picture could fill it.
 * @param {Viewport} viewport @param {Size} picture @param {Point} point @param {number} scale */
export function centreOn(viewport, picture, point, scale) {
  /** @type {(room: number, size: number, at: number) => number} */
  const offset = (room, size, at) =>
    size <= room ? (room - size) / 2 : Math.min(0, Math.max(room - size, room / 2 - at));
  const x = offset(viewport.width, picture.width * scale, point.x * scale);
  viewport.set(x, offset(viewport.height, picture.height * scale, point.y * scale), scale);
}

/** Whole if the labels can then be read; otherwise at the first fault or change, or else at the top.
 * @param {Viewport} viewport @param {Size} picture @param {Places} places
 * @param {number} smallest how far it may shrink, if that shows the picture's full width */
export function openPicture(viewport, picture, places, smallest) {
  const across = Math.min(READABLE_SCALE, viewport.width / picture.width);
  const scale = Math.max(across < smallest ? READABLE_SCALE : across, fitScale(viewport, picture));
  const boxes = boxesOf(places).sort((a, b) => a.y - b.y);
  const notable = [".gk-divergent, .gk-failed, .gk-nan, .gk-inf", ".gk-added, .gk-removed, .gk-changed", ".gk-error"]
    .map((marks) => boxes.find((box) => box.el?.matches(marks)))
    .find(Boolean);
  const first = boxes.filter((box) => box.y < viewport.height / scale).map((box) => middle(box).x);
  const top = { x: first.sort((a, b) => a - b)[first.length >> 1] ?? 0, y: 0 };
  centreOn(viewport, picture, notable ? middle(notable) : top, scale);
}

/** After a new layout, holds still the box that was (un)folded, else the most central one. False if none is left.
 * @param {Viewport} viewport @param {Places} before @param {Places} after @param {Id | null} toggled */
export function holdStill(viewport, before, after, toggled) {
  const shared = [...before.values()].filter(({ id }) => after.has(id));
  const old = shared.find(({ id }) => id === toggled) ?? mostCentral(viewport, shared);
  const now = after.get(old?.id);
  if (!old || !now) return false;
  viewport.pin({ x: middle(now).x, y: now.y }, viewport.toScreen({ x: middle(old).x, y: old.y }));
  const shift = shiftIntoView(viewport, now);
  if (now.id === toggled) viewport.set(viewport.x + shift.x, viewport.y + shift.y);
  return true;
}

/** The least move that brings a place on screen; of one that is too large, its top and its middle.
 * @param {Viewport} viewport @param {Place} place */
export function shiftIntoView(viewport, place) {
  const corner = viewport.toScreen(place);
  const [width, height] = [place.width * viewport.scale, place.height * viewport.scale];
  /** @type {(start: number, size: number, room: number) => number} */
  const shift = (start, size, room) => Math.max(MARGIN - start, Math.min(0, room - MARGIN - start - size));
  const x = width > viewport.width ? 0 : shift(corner.x, width, viewport.width);
  return { x, y: shift(corner.y, Math.min(height, 120), viewport.height) };
}
