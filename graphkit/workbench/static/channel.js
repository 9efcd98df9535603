// Requests to the kernel, and files in both directions, over the widget's own comm.

class KernelError extends Error {
  constructor({ message, trace }) {
    super(message);
    this.trace = trace;
  }
}

class Channel {
  // Every view of a widget hears every reply, so each numbers its requests apart.
  #prefix = Math.random().toString(36).slice(2);
  #count = 0;
  #waiting = new Map();

  constructor(model, el) {
    this.model = model;
    // ipywidgets marks a view whose kernel has gone, and drops its messages without a word. After a restart, it throws.
    this.isCut = () => el.classList.contains("jupyter-widgets-disconnected");
    model.on("comm_live_update", () => queueMicrotask(() => this.isCut() && this.#giveUp()));
    model.on("msg:custom", (reply, buffers) => {
      const request = this.#waiting.get(reply.id);
      if (!request) return;
      this.#waiting.delete(reply.id);
      if (reply.error) request.reject(new KernelError(reply.error));
      else request.resolve(buffers?.length ? buffers[0] : reply.result);
    });
  }

  request(name, args = {}, buffer = null) {
    const id = `${this.#prefix}.${this.#count++}`;
    return new Promise((resolve, reject) => {
      this.#waiting.set(id, { resolve, reject });
      if (this.isCut()) return this.#giveUp();
      try {
        this.model.send({ id, name, arguments: args }, undefined, buffer ? [buffer] : []);
      } catch {
        this.#giveUp();
      }
    });
  }

  #giveUp() {
    const message = "This workbench has lost its kernel. If the kernel was restarted, run the cell again.";
    for (const { reject } of this.#waiting.values()) reject(new KernelError({ message }));
    this.#waiting.clear();
  }

  /** Returns the ticket under which the kernel keeps the files. */
  async upload(files, onProgress) {
    const { ticket, chunk } = await this.request("start_upload");
    const total = files.reduce((sum, file) => sum + file.size, 0);
    let sent = 0;
    for (const file of files) {
      for (let offset = 0; offset === 0 || offset < file.size; offset += chunk) {
        const piece = await file.slice(offset, offset + chunk).arrayBuffer();
        await this.request("upload", { ticket, name: file.name }, piece.byteLength ? piece : null);
        onProgress((sent += piece.byteLength) / (total || 1));
      }
    }
    return ticket;
  }

  async download(fileName, onProgress) {
    const { ticket, files } = await this.request("start_download", { name: fileName });
    for (const { name, size } of files) {
      const pieces = [];
      for (let offset = 0; offset < size; offset += pieces.at(-1).size) {
        pieces.push(new Blob([await this.request("download", { ticket, name, offset })]));
        onProgress(offset / size);
      }
      const url = URL.createObjectURL(new Blob(pieces, { type: "application/octet-stream" }));
      h("a", { href: url, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(url), 60_000);
    }
    await this.request("end_download", { ticket });
  }
}

/** Runs one call at a time; of those that come meanwhile, only the last. Typing must not queue work in the kernel. */
function latestOnly(work) {
  let running = false;
  let next = null;
  return async (...args) => {
    next = args;
    if (running) return;
    running = true;
    try {
      while (next) {
        const current = next;
        next = null;
        await work(...current);
      }
    } finally {
      running = false;
    }
  };
}
