// Progress, notices and errors.

const NOTICE_MILLISECONDS = 6000;

class Status {
  #tasks = new Set();
  #ticker = null;
  #noticeTimer = null;

  constructor(root) {
    this.root = root;
    this.bar = h("div", { class: "gkw-progress", role: "progressbar", "aria-label": "Working" }, h("div", {}));
    this.working = h("div", { class: "gkw-toast gkw-working" });
    this.notice = h("div", { class: "gkw-toast gkw-notice", role: "status" });
    this.alert = h("div", { class: "gkw-alert", role: "alert" });
    this.el = h("div", { class: "gkw-status-layer" }, this.bar, this.working);
    this.#show();
  }

  /** Runs `work(progress)` under the progress bar; `progress(label, fraction)` reports on it. */
  async during(label, work) {
    const task = { label, started: Date.now() };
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

  #show() {
    const [task] = this.#tasks;
    this.root.setAttribute("aria-busy", String(Boolean(task)));
    clearTimeout(this.#ticker);
    if (!task) return;
    const seconds = Math.floor((Date.now() - task.started) / 1000);
    const measured = task.fraction !== undefined;
    const amount = measured ? `${Math.round(task.fraction * 100)}%` : seconds > 1 ? `${seconds} s` : "";
    this.working.textContent = `${task.label}… ${amount}`;
    this.bar.classList.toggle("gkw-measured", measured);
    this.bar.firstChild.style.width = measured ? amount : "";
    this.#ticker = setTimeout(() => this.#show(), 1000);
  }

  tell(text, ...actions) {
    clearTimeout(this.#noticeTimer);
    fill(this.notice, text && h("span", {}, text), ...actions);
    if (text) this.#noticeTimer = setTimeout(() => fill(this.notice), NOTICE_MILLISECONDS);
  }

  /** The error stays in `host` until it is dismissed or the next step starts. */
  fail({ message, trace }, host) {
    const cause = trace && h("details", {}, h("summary", {}, "Traceback"), h("pre", {}, trace));
    const dismiss = iconButton("close", "Dismiss the error", () => this.clear());
    fill(this.alert, icon("error"), h("div", {}, h("p", {}, message), cause), dismiss);
    host.append(this.alert);
  }

  clear() {
    this.alert.remove();
    this.tell("");
  }

  destroy() {
    clearTimeout(this.#ticker);
    clearTimeout(this.#noticeTimer);
  }
}
