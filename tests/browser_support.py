"""A report in headless Chromium."""

import contextlib
import os

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

from machine_support import system_program

_OFFLINE = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = system_program("chromium", "chromium")
    for flag in [*_OFFLINE, "--window-size=1440,960", *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(system_program("chromedriver", "chromium-driver"))
    with webdriver.Chrome(options, service) as browser:
        yield browser


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser.get("about:blank")
        browser.get(path.as_uri())
        self._settle()

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def click(self, text):
        """Clicks the visible link or button that has this text."""
        found = self.browser.execute_script(
            """return [...document.querySelectorAll("a, button")]
                .find((each) => each.textContent === arguments[0] && each.checkVisibility())""",
            text,
        )
        assert found, f"nothing to click has the text {text!r}"
        found.click()
        self._settle()

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.browser.execute_script(script, selector)

    def table(self, selector):
        """By each row's first cell: its cells, by heading."""
        titles, cells = self.texts(f"{selector} th"), self.texts(f"{selector} td")
        rows = (cells[at : at + len(titles)] for at in range(0, len(cells), len(titles)))
        return {row[0]: dict(zip(titles, row, strict=True)) for row in rows}

    def errors(self):
        return [entry["message"] for entry in self.browser.get_log("browser")]

    def _settle(self):
        script = """return document.body.dataset.shown === location.hash
            && !document.querySelector('[aria-busy="true"]')"""
        WebDriverWait(self.browser, 60, 0.01).until(lambda _: self.browser.execute_script(script))
