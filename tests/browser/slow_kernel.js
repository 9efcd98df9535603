// Holds back each message from the kernel by KERNEL_DELAY milliseconds, as a distant kernel's. Their order is kept.
window.WebSocket = class extends WebSocket {
  set onmessage(handler) {
    const late = (event) => setTimeout(() => handler(event), KERNEL_DELAY);
    super.onmessage = handler && this.url.includes("/api/kernels/") ? late : handler;
  }
};
