"""The Firefox on PATH, driven by Marionette. Playwright can drive only its own build of it."""

import gc
import os
import shutil
from contextlib import contextmanager

from marionette_driver import By, Wait
from marionette_driver.errors import MarionetteException
from marionette_driver.marionette import Marionette

from tests.browser.lab import PATIENCE_SECONDS

# It can resolve no host.
PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}


def firefox_path():
    found = shutil.which("firefox-esr") or shutil.which("firefox")
    return found and os.path.realpath(found)  # Marionette reads the version from a file beside the program.


class Firefox:
    def __init__(self, driver):
        self.driver = driver

    def until(self, condition):
        """Tries until the condition holds, since an element may not be there yet, or be redrawn while it is used."""
        wait = Wait(self.driver, timeout=PATIENCE_SECONDS, interval=0.2, ignored_exceptions=MarionetteException)
        return wait.until(lambda _: condition())

    def evaluate(self, function):
        return self.driver.execute_script(f"return ({function})();", sandbox=None)

    def shown(self, selector):
        return [found for found in self.driver.find_elements(By.CSS_SELECTOR, selector) if found.is_displayed()]

    def click(self, selector, text=""):
        """The first such element that shows this text."""

        def press():
            found = next((one for one in self.shown(selector) if text in one.text), None)
            return found and not found.click()

        self.until(press)

    def press(self, *keys):
        """All together, on whatever has the focus."""
        chord = self.driver.actions.sequence("key", "keyboard")
        for key in keys:
            chord.key_down(key)
        for key in reversed(keys):
            chord.key_up(key)
        chord.perform()


@contextmanager
def headless_firefox(folder):
    options = {"prefs": PREFERENCES, "workspace": str(folder), "gecko_log": str(folder / "firefox.log")}
    driver = Marionette(bin=firefox_path(), port=0, headless=True, startup_timeout=PATIENCE_SECONDS, **options)
    try:
        driver.start_session()
        driver.set_window_rect(width=1366, height=900)
        yield Firefox(driver)
    finally:
        driver.cleanup()
        driver.instance = None
        gc.collect()  # Its profile would otherwise be cleaned up as Python exits, and fail.
