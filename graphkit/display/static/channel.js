// Requests to the kernel, over the widget's own comm. channel.py answers them.

const KERNEL_LOST = "This view has lost its kernel. If the kernel was restarted, run the cell again.";
const ANSWER_LOST =
  "No answer came from the kernel; the connection may have dropped. Try again if nothing has changed.";
const PATIENCE_MILLISECONDS = 5000;

/** @typedef {(fraction: number) => void} OnProgress */

export class Channel {
  // Every view of a widget hears every reply, so each numbers its requests apart.
  #prefix = Math.random().toString(36).slice(2);
  #count = 0;
  /** @type {Map<string, { resolve: (result: any) => void, reject: (failure: Failure) => void, onProgress?: OnProgress }>} */
  #waiting = new Map();
  #watchdog = 0;

  /** @param {WidgetModel} model @param {HTMLElement} el */
  constructor(model, el) {
    this.model = model;
    // ipywidgets marks a view whose kernel has gone, and drops its messages without a word. After a restart, it throws.
    this.isCut = () => el.classList.contains("jupyter-widgets-disconnected");
    model.on("comm_live_update", () => queueMicrotask(() => this.isCut() && this.#giveUp()));
    model.on("msg:custom", ({ id, result, error, progress }, buffers) => {
      if (progress !== undefined) return this.#waiting.get(id)?.onProgress?.(progress);
      if (error) this.#waiting.get(id)?.reject(error);
      else this.#waiting.get(id)?.resolve(buffers?.[0] ?? result);
      this.#waiting.delete(id);
      this.#watch();
    });
  }

  /** Rejects with a Failure. With `onProgress`, a later "stop" can end it. @template {keyof Requests} K
   * @param {K} name @param {Args<K>} args @param {ArrayBuffer[]} buffers @param {OnProgress} [onProgress]
   * @returns {Promise<Answer<K>>} */
  request(name, args, buffers = [], onProgress) {
    const id = `${this.#prefix}.${this.#count++}`;
    return new Promise((resolve, reject) => {
      this.#waiting.set(id, { resolve, reject, onProgress });
      if (this.isCut()) return this.#giveUp();
      try {
        // The kernel ignores a step on a model that has changed since it was seen.
        const seen = /** @type {WidgetModel<Partial<WorkbenchState>>} */ (this.model).get("_summary")?.state;
        this.model.send({ id, name, arguments: args, stoppable: Boolean(onProgress), seen }, undefined, buffers);
      } catch {
        this.#giveUp();
      }
      if (name !== "pending") this.#watch();
    });
  }

  /** Jupyter drops messages without a word, as when it reconnects. The waits grow, as a busy kernel queues each check. */
  #watch(wait = PATIENCE_MILLISECONDS) {
    clearTimeout(this.#watchdog);
    if (!this.#waiting.size) return;
    this.#watchdog = setTimeout(async () => {
      const asked = [...this.#waiting.keys()];
      this.#watch(wait * 2);
      const pending = await this.request("pending", {}).catch(() => asked);
      const lost = asked.filter((id) => !pending.includes(id));
      this.#giveUp(lost, ANSWER_LOST);
    }, wait);
  }

  #giveUp(ids = [...this.#waiting.keys()], message = KERNEL_LOST) {
    for (const id of ids) {
      this.#waiting.get(id)?.reject({ message });
      this.#waiting.delete(id);
    }
  }
}

/** Runs one call at a time; of those that come meanwhile, only the last. Typing must not queue work in the kernel.
 * @template {unknown[]} A @param {(...args: A) => Promise<void>} work @returns {(...args: A) => Promise<void>} */
export function latestOnly(work) {
  let running = false;
  let next = /** @type {A | null} */ (null);
  return async (...args) => {
    next = args;
    if (running) return;
    running = true;
    try {
      while (next) {
        [args, next] = [next, null];
        await work(...args);
      }
    } finally {
      running = false;
    }
  };
}
