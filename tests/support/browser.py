"""Headless Chromium, for pages on this machine only."""

import contextlib
import os
import shutil

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
_FLAGS = [
    *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-dev-shm-usage"],
    *["--disable-background-networking", "--disable-component-update", "--disable-sync"],
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Browser(webdriver.Chrome):
    def open(self, page, width=1300, height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.get("about:blank")
        self.get(page.as_uri())
        self.wait(lambda: not self.all("#drawing") or self.all(".box") or self.errors())
        assert not self.errors()

    def errors(self):
        return [entry["message"] for entry in self.get_log("browser") if entry["level"] == "SEVERE"]

    def one(self, selector):
        return self.find_element("css selector", selector)

    def all(self, selector):
        return self.find_elements("css selector", selector)

    def link(self, text):
        return self.find_element("partial link text", text)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((x) => x.textContent)"
        return self.execute_script(script, selector)

    def press(self, *keys):
        webdriver.ActionChains(self).send_keys(*keys).perform()

    def wait(self, condition):
        WebDriverWait(self, 120, 0.05).until(lambda _: condition())

    def settle(self):
        """Until what was scheduled for the next frame is on the screen."""
        self.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")


@contextlib.contextmanager
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in [*_FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    # Given a driver's path, Selenium downloads nothing.
    with Browser(options, webdriver.ChromeService(DRIVER)) as opened:
        yield opened
