// Decides what part of a picture is on screen: when it opens, when it is laid out anew, and when the canvas is resized.

import * as placement from "./placement.js";
/** @import { Place, Places } from "./placement.js" */

/** Titles can just be read at the smallest scale, everything at the snug one, and with ease at the readable one. */
export const SCALES = { smallest: 0.55, snug: 0.7, readable: 0.85 };

export class Camera {
  picture = { width: 1, height: 1 };
  places = /** @type {Places} */ (new Map());
  /** Called when the whole picture was put on screen, or its opening part. */
  onOpened = () => {};
  /** Whether the view is of the whole model, rather than of a part that the user asked for. */
  #overall = true;
  #openingScale = 1;
  #size = { width: 0, height: 0 };

  constructor(/** @type {import("./viewport.js").Viewport} */ viewport) {
    this.viewport = viewport;
  }

  /** Whole if that can be read; otherwise at the first fault or change, or else at the top. */
  open() {
    const { viewport, picture, places } = this;
    const notable = placement.firstNotable(places);
    if (!this.#showWhole(notable ? SCALES.snug : SCALES.smallest)) {
      const scale = clamp(viewport.width / picture.width, SCALES.snug, SCALES.readable);
      const point = notable ? placement.middle(notable) : placement.top(places, viewport.height / scale);
      placement.centreOn(viewport, picture, point, scale);
    }
    [this.#overall, this.#openingScale, viewport.steered] = [true, viewport.scale, false];
    this.#size = { width: viewport.width, height: viewport.height };
    this.onOpened();
  }

  fit() {
    const { viewport, picture } = this;
    viewport.zoomBy(placement.fitScale(viewport, picture) / viewport.scale);
    viewport.panTo({ x: picture.width / 2, y: picture.height / 2 });
    [this.#overall, viewport.steered] = [true, false];
  }

  /** Goes on from an earlier layout. False if the two have no box in common.
   * @param {Places} before @param {Id | null} toggled the group that the user folded or unfolded */
  follow(before, toggled) {
    const { viewport, picture, places } = this;
    const shared = [...before.values()].filter(({ id }) => places.has(id));
    if (!shared.length) return false;
    if (!viewport.steered && (this.#overall || toggled) && this.#showWhole(this.#closeScale)) return true;
    const old = before.get(toggled) ?? placement.anchor(viewport, shared);
    const now = places.get(old?.id);
    if (!old || !now) return false;
    const screen = viewport.toScreen({ x: placement.middle(old).x, y: old.y });
    const roomy = Math.max(SCALES.snug, placement.fitScale(viewport, placement.withMargins(now.extent)));
    viewport.pin(
      { x: placement.middle(now).x, y: now.y },
      screen,
      Math.min(viewport.scale, toggled ? roomy : Infinity),
    );
    if (toggled) this.#overall = false;
    placement.closeGaps(viewport, picture);
    if (toggled || !placement.showsABox(viewport, places)) placement.bringIntoView(viewport, now, places);
    return true;
  }

  goTo(/** @type {Place} */ place) {
    const { viewport, picture } = this;
    if (!viewport.steered && this.#showWhole(SCALES.snug)) return;
    placement.centreOn(viewport, picture, placement.middle(place), Math.max(viewport.scale, SCALES.readable));
    if (place.area) placement.bringIntoView(viewport, place, this.places);
    this.#overall = false;
  }

  /** Moves no more than it must. */
  stepTo(/** @type {Place} */ place) {
    const { viewport, picture } = this;
    if (this.#overall && !viewport.steered && viewport.scale <= placement.fitScale(viewport, picture)) return;
    placement.bringIntoView(viewport, place, this.places);
    this.#overall = false;
  }

  /** A whole picture stays whole while it can be read. Otherwise the middle stays, and the selection stays in view. */
  resize(/** @type {Place | undefined} */ selected) {
    const { viewport, picture } = this;
    const [old, { width, height }] = [this.#size, viewport];
    if (width === old.width && height === old.height) return;
    this.#size = { width, height };
    const isOverall = this.#overall && !viewport.steered;
    if (isOverall && !selected) return this.open();
    if (isOverall && this.#showWhole(this.#closeScale)) return this.onOpened();
    const wasInView = selected && placement.touches(viewport, selected, { x: 0, y: 0, ...old });
    const middle = viewport.toPicture({ x: old.width / 2, y: old.height / 2 });
    viewport.pin(middle, viewport.centre, isOverall ? Math.min(viewport.scale, this.#closeScale) : viewport.scale);
    if (!viewport.steered) placement.closeGaps(viewport, picture);
    if (wasInView) placement.bringIntoView(viewport, selected, this.places);
  }

  /** Whoever looks at a part wants to read it, or at least to see it no smaller than it opened. */
  get #closeScale() {
    return Math.min(SCALES.snug, this.#openingScale);
  }

  #showWhole(/** @type {number} */ smallest) {
    const scale = placement.fitScale(this.viewport, this.picture);
    if (scale < smallest) return false;
    placement.centreOn(this.viewport, this.picture, { x: 0, y: 0 }, scale);
    return (this.#overall = true);
  }
}

/** @type {(number: number, low: number, high: number) => number} */
const clamp = (number, low, high) => Math.max(low, Math.min(high, number));
