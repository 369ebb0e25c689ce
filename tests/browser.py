"""Headless Chromium, and a server on a free port of this machine."""

import os
import shutil
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.support.wait import WebDriverWait

_QUIET = "gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"
_DROP = """const files = new DataTransfer();
files.items.add(new File([new Uint8Array(arguments[1])], arguments[0]));
document.body.dispatchEvent(new DragEvent("drop", {dataTransfer: files, bubbles: true, cancelable: true}));"""


class Browser(webdriver.Chrome):
    def one(self, selector):
        return self.find_element("css selector", selector)

    def all(self, selector):
        return self.find_elements("css selector", selector)

    def until(self, selector, words, seconds=40):
        waiting = WebDriverWait(self, seconds, 0.05, [StaleElementReferenceException])
        waiting.until(lambda _: any(words in each.text for each in self.all(selector)), f"no {words!r} in {selector}")

    def press(self, *keys):
        webdriver.ActionChains(self).send_keys(*keys).perform()

    def drop(self, path):
        self.execute_script(_DROP, path.name, list(path.read_bytes()))

    def set_width(self, width, height=800):
        size = dict(width=width, height=height, deviceScaleFactor=1, mobile=width < 700)
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def overflows(self):
        return self.execute_script("const page = document.documentElement; return page.scrollWidth > page.clientWidth")

    def errors(self):
        return [entry["message"] for entry in self.get_log("browser") if entry["level"] == "SEVERE"]


def start_browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        stop = pytest.fail if os.environ.get("PART_MM_REQUIRE_BROWSER") else pytest.skip
        stop("The browser tests need chromium and chromedriver on the PATH.")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in "headless", "no-first-run", *(f"disable-{name}" for name in _QUIET), *["no-sandbox"] * as_root:
        options.add_argument(f"--{flag}")
    return Browser(options, webdriver.ChromeService(driver))


@contextmanager
def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()
