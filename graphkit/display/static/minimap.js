// The whole picture in small, with the part on screen outlined. Shown only when some of the picture is off screen.

const CANVAS_MAP_SIZE = { width: 150, height: 170, least: 30, share: 0.2 };

class Minimap {
  #picture = { width: 1, height: 1 };

  constructor(viewport) {
    this.viewport = viewport;
    this.boxes = svgElement("g");
    this.window = svgElement("rect", { class: "gk-map-window" });
    this.element = svgElement("svg", { class: "gk-minimap", preserveAspectRatio: "none" }, this.boxes, this.window);
    this.element.addEventListener("pointerdown", (event) => {
      this.element.setPointerCapture(event.pointerId);
      this.#goTo(event);
    });
    this.element.addEventListener("pointermove", (event) => event.buttons && this.#goTo(event));
  }

  show(picture, places) {
    this.#picture = picture;
    this.element.setAttribute("viewBox", `0 0 ${picture.width} ${picture.height}`);
    const marks = ["error", "warning", "added", "removed", "changed", "divergent"];
    this.boxes.replaceChildren(
      ...[...places.values()].map(({ element, isFrame, x, y, width, height }) => {
        const mark = isFrame ? "frame" : (marks.find((name) => element.classList.contains(`gk-${name}`)) ?? "box");
        return svgElement("rect", { class: `gk-map-${mark}`, x, y, width, height });
      }),
    );
  }

  update() {
    const { x, y, scale, width, height } = this.viewport;
    const seen = { x: -x / scale, y: -y / scale, width: width / scale, height: height / scale };
    for (const [name, value] of Object.entries(seen)) this.window.setAttribute(name, value);
    const slack = 17;
    const whole =
      Math.max(seen.x, seen.y) < slack &&
      seen.x + seen.width > this.#picture.width - slack &&
      seen.y + seen.height > this.#picture.height - slack;
    // A picture that is only a little too large needs no map, which would cover more than it shows.
    const near = this.#picture.width < 1.4 * seen.width && this.#picture.height < 1.4 * seen.height;
    const lost = Math.abs(seen.x + (seen.width - this.#picture.width) / 2) > seen.width / 2 ||
      Math.abs(seen.y + (seen.height - this.#picture.height) / 2) > seen.height / 2;
    this.element.style.display = whole || (near && !lost) ? "none" : "";
    this.#resize(width, height);
  }

  #resize(canvasWidth, canvasHeight) {
    const { width, height, least, share } = CANVAS_MAP_SIZE;
    const picture = this.#picture;
    const room = { width: Math.min(width, canvasWidth * share), height: Math.min(height, canvasHeight * share * 1.5) };
    const scale = Math.min(room.width / picture.width, room.height / picture.height);
    this.element.style.width = `${Math.max(least, picture.width * scale)}px`;
    this.element.style.height = `${Math.max(least, picture.height * scale)}px`;
  }

  #goTo(event) {
    const bounds = this.element.getBoundingClientRect();
    const { viewport } = this;
    const screen = viewport.toScreen({
      x: ((event.clientX - bounds.left) / bounds.width) * this.#picture.width,
      y: ((event.clientY - bounds.top) / bounds.height) * this.#picture.height,
    });
    viewport.panBy(viewport.width / 2 - screen.x, viewport.height / 2 - screen.y);
  }
}
