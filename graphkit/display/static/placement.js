// Where the picture goes on screen when it opens, changes or is asked to show something.

const CANVAS_READABLE_SCALE = 0.85;
const CANVAS_EDGE = 14;

// The rectangle of each box and frame, by id. Read from attributes, so it works while the canvas is hidden.
function canvasPlaces(layer) {
  const places = new Map();
  const numbers = (element, ...names) => Object.fromEntries(names.map((name) => [name, +element.getAttribute(name)]));
  for (const area of layer.querySelectorAll(".gk-area")) {
    const element = layer.querySelector(`.gk-frame[data-id="${area.dataset.area}"]`);
    places.set(area.dataset.area, { element, area, isFrame: true, ...numbers(area, "x", "y", "width", "height") });
  }
  for (const element of layer.querySelectorAll(".gk-item")) {
    const [x, y] = element.getAttribute("transform").match(/-?[\d.]+/g).map(Number);
    places.set(element.dataset.id, { element, x, y, ...numbers(element.querySelector(".gk-card"), "width", "height") });
  }
  return places;
}

function canvasMiddle(place) {
  return { x: place.x + place.width / 2, y: place.y + (place.isFrame ? 14 : place.height / 2) };
}

function canvasFitScale(viewport, picture) {
  return Math.min(1.1, viewport.width / picture.width, viewport.height / picture.height);
}

// Centres `point`, but leaves no empty margin on an axis where the picture could fill it.
function canvasFrame(viewport, picture, point, scale) {
  const offset = (room, size, at) =>
    size * scale <= room ? (room - size * scale) / 2 : Math.min(0, Math.max(room - size * scale, room / 2 - at * scale));
  viewport.set(offset(viewport.width, picture.width, point.x), offset(viewport.height, picture.height, point.y), scale);
}

// Whole if the labels can then be read; otherwise at the first fault or change, or else at the top.
// It shrinks as far as `smallest` if that shows the picture's full width.
function canvasOpen(viewport, picture, places, smallest) {
  const across = Math.min(CANVAS_READABLE_SCALE, viewport.width / picture.width);
  const scale = Math.max(across < smallest ? CANVAS_READABLE_SCALE : across, canvasFitScale(viewport, picture));
  const boxes = [...places.values()].filter((place) => !place.isFrame).sort((a, b) => a.y - b.y);
  const notable = [".gk-divergent", ".gk-added, .gk-removed, .gk-changed", ".gk-error"]
    .map((marks) => boxes.find((place) => place.element.matches(marks)))
    .find(Boolean);
  const first = boxes.filter((place) => place.y < viewport.height / scale).map((place) => canvasMiddle(place).x);
  const top = { x: first.sort((a, b) => a - b)[first.length >> 1] ?? 0, y: 0 };
  canvasFrame(viewport, picture, notable ? canvasMiddle(notable) : top, scale);
}

// After a new layout, holds still the box that was (un)folded, else the one nearest the middle of the screen.
function canvasHoldStill(viewport, before, after, toggled) {
  const offCentre = (id) => {
    const { x, y } = viewport.toScreen(canvasMiddle(before.get(id)));
    return Math.hypot(x - viewport.width / 2, y - viewport.height / 2);
  };
  const shared = [...before.keys()].filter((id) => after.has(id));
  const id = shared.includes(toggled) ? toggled : shared.sort((a, b) => offCentre(a) - offCentre(b))[0];
  if (!id) return false;
  const [old, now] = [before.get(id), after.get(id)];
  const top = (place) => ({ x: place.x + place.width / 2, y: place.y });
  viewport.pin(top(now), viewport.toScreen(top(old)));
  if (id === toggled) viewport.set(...canvasShiftInto(viewport, now).map((shift, axis) => shift + (axis ? viewport.y : viewport.x)));
  return true;
}

// The least move that brings a place on screen; of one that is too large, its top and its middle.
function canvasShiftInto(viewport, place) {
  const corner = viewport.toScreen(place);
  const [width, height] = [place.width * viewport.scale, place.height * viewport.scale];
  const shift = (start, size, room) => Math.max(CANVAS_EDGE - start, Math.min(0, room - CANVAS_EDGE - start - size));
  const dx = width > viewport.width ? 0 : shift(corner.x, width, viewport.width);
  return [dx, shift(corner.y, Math.min(height, 120), viewport.height)];
}
