// Progress, notices and errors.

import { button, errorBox } from "../../display/static/controls.js";
import { div, fill, h, setAttributes } from "../../display/static/dom.js";
import { hiddenBelow } from "../../display/static/room.js";

/** @typedef {(label: string, fraction?: number) => void} Progress */

const NOTICE_MILLISECONDS = 6000;

export class Status {
  #tasks = /** @type {Set<{ label: string, started: number, fraction?: number, stop?: () => void }>} */ (new Set());
  #ticker = 0;
  #noticeTimer = 0;
  #done = h("div");
  #bar = h("div", { class: "gkw-progress", role: "progressbar", "aria-label": "Working" }, this.#done);
  #label = h("span");
  #stop = button("Stop", () => this.#tasks.forEach(({ stop }) => stop?.()), { kind: "link" });
  #working = div("gkw-toast gkw-working", this.#label, this.#stop);
  #alert = h("div");
  notice = h("div", { class: "gkw-toast gkw-notice", role: "status" });
  el = div("gkw-status-layer", this.#bar, this.#working);

  constructor(/** @type {HTMLElement} */ root) {
    this.root = root;
    this.#show();
  }

  /** @template T @param {string} label @param {(progress: Progress) => Promise<T>} work @param {() => void} [stop] */
  async during(label, work, stop) {
    const task = { label, started: Date.now(), stop };
    this.#tasks.add(task);
    this.#show();
    try {
      return await work((label, fraction) => {
        Object.assign(task, { label, fraction });
        this.#show();
      });
    } finally {
      this.#tasks.delete(task);
      this.#show();
    }
  }

  get isBusy() {
    return this.#tasks.size > 0;
  }

  #show() {
    const [task] = this.#tasks;
    setAttributes(this.root, { "aria-busy": Boolean(task) });
    clearTimeout(this.#ticker);
    if (!task) return;
    const seconds = Math.floor((Date.now() - task.started) / 1000);
    const percent = task.fraction === undefined ? "" : `${Math.round(task.fraction * 100)}%`;
    this.#stop.hidden = !task.stop;
    this.#label.textContent = `${task.label}… ${percent || (seconds > 1 ? `${seconds} s` : "")}`;
    this.#bar.classList.toggle("gkw-measured", Boolean(percent));
    this.#done.style.width = percent;
    this.#ticker = setTimeout(() => this.#show(), 1000);
  }

  /** @param {string} text @param {HTMLElement | false} [action] */
  tell(text, action) {
    clearTimeout(this.#noticeTimer);
    fill(this.notice, text && h("span", {}, text), action);
    if (!text) return;
    this.notice.style.marginBottom = `${hiddenBelow(this.notice.parentElement ?? this.root)}px`;
    this.#noticeTimer = setTimeout(() => fill(this.notice), NOTICE_MILLISECONDS);
  }

  /** A notice that offers to undo a step is untrue once the model is another. */
  withdrawOffer() {
    if (this.notice.querySelector("button")) this.tell("");
  }

  /** The error stays until it is dismissed or the next step starts. @param {Failure} failure @param {Element} host */
  fail(failure, host) {
    this.#alert.remove();
    this.#alert = host.appendChild(errorBox(failure));
  }

  clear() {
    this.#alert.remove();
    this.tell("");
  }

  destroy() {
    clearTimeout(this.#ticker);
    clearTimeout(this.#noticeTimer);
  }
}
