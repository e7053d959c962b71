"""Drives real Chromium, for the tests, the picture and the timing of the HTML page."""
import json
import os
import shutil
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage"]
DESKTOP, PHONE = (1280, 800), (375, 700)
PATIENCE = 60

SETTLE = """const done = arguments[0];
const check = () => document.body.ariaBusy === "false" ? done() : setTimeout(check, 5);
requestAnimationFrame(() => setTimeout(check));"""


class Chromium:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")),
                                       options=options)
        self.driver.set_script_timeout(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def open(self, page, size=DESKTOP, dark=False, scale=1, **state):
        """Loads the page anew, with the state in its address."""
        self.driver.get("about:blank")
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": size[0], "height": size[1], "deviceScaleFactor": scale,
            "mobile": size == PHONE})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [
            {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}]})
        self.driver.get(f"{Path(page).resolve().as_uri()}#{urlencode(state)}")
        return self.settle()

    def settle(self):
        self.driver.execute_async_script(SETTLE)
        return self

    def script(self, text, *arguments):
        return self.driver.execute_script(text, *arguments)

    def texts(self, selector):
        return self.script("return [...document.querySelectorAll(arguments[0])]"
                           ".map((element) => element.textContent)", selector)

    def text(self, selector):
        return self.find(selector).get_attribute("textContent")

    def cells(self, selector):
        """The texts of the children of each element."""
        return self.script("return [...document.querySelectorAll(arguments[0])]"
                           ".map((row) => [...row.children].map((cell) => cell.textContent))",
                           selector)

    def rows(self, list_id):
        """All rows of a list, by scrolling through it; each has its cells' texts by class."""
        return self.script("""const list = document.getElementById(arguments[0]), rows = [];
            for (let top = 0; top < list.scrollHeight; top += list.clientHeight) {
                list.scrollTop = top;
                list.dispatchEvent(new Event("scroll"));
                for (const row of list.querySelectorAll(".row"))
                    rows[row.ariaPosInSet - 1] = Object.fromEntries(
                        [...row.children].map((cell) => [cell.classList[0], cell.textContent]));
            }
            return rows;""", list_id)

    def find(self, selector, text=None):
        found = self.driver.find_elements(By.CSS_SELECTOR, selector)
        return found[0 if text is None else self.texts(selector).index(text)]

    def actions(self):
        return webdriver.ActionChains(self.driver, duration=0)

    def click(self, selector, text=None):
        self.find(selector, text).click()
        return self.settle()

    def drag(self, selector, start, end):
        """Between two shares of an element's width."""
        element = self.find(selector)
        first, last = (round((share - 0.5) * element.size["width"]) for share in (start, end))
        self.actions().move_to_element_with_offset(element, first, 0).click_and_hold() \
            .move_by_offset(last - first, 0).release().perform()
        return self.settle()

    def press(self, *keys):
        """Each is a text, or a name such as ENTER or SHIFT+LEFT."""
        for key in keys:
            names = key.split("+") if key.isupper() and len(key) > 1 else []
            self.driver.switch_to.active_element.send_keys(
                "".join(getattr(Keys, name) for name in names) or key)
            self.settle()
        return self

    def reload(self):
        self.driver.refresh()
        return self.settle()

    def back(self):
        self.driver.back()
        return self.settle()

    def state(self, **expected):
        """What the address holds, once that includes what is expected: it may lag a little."""
        deadline = time.monotonic() + 60
        while True:
            state = dict(parse_qsl(urlsplit(self.driver.current_url).fragment))
            if expected.items() <= state.items():
                return state
            assert time.monotonic() < deadline, f"the address holds {state}, not {expected}"
            time.sleep(0.05)

    def complaints(self):
        """Whatever reached the console since the last call, and requests for anything but pages."""
        events = [json.loads(entry["message"])["message"]
                  for entry in self.driver.get_log("performance")]
        requests = [event["params"] for event in events
                    if event["method"] == "Network.requestWillBeSent"]
        return [entry["message"] for entry in self.driver.get_log("browser")] + [
            request["request"]["url"] for request in requests
            if not (request["type"] == "Document"
                    and request["request"]["url"].startswith(("file:", "data:,")))]
