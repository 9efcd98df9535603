async (selector) => {
  const deadline = performance.now() + 180000;
  while (!document.querySelector(selector)) {
    if (performance.now() > deadline) throw new Error(`${selector} never showed`);
    await new Promise(requestAnimationFrame);
  }
  await new Promise((painted) => setTimeout(painted));
}
