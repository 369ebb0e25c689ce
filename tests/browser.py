"""Headless Chromium, and a server on a free port of this machine."""

import os
import shutil
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException, TimeoutException
from selenium.webdriver.support.wait import WebDriverWait

_QUIET = "gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"
_DROP = """const files = new DataTransfer();
files.items.add(new File([new Uint8Array(arguments[1])], arguments[0]));
document.body.dispatchEvent(new DragEvent("drop", {dataTransfer: files, bubbles: true, cancelable: true}));"""

_COPY_CELLS = """const [text, done] = arguments;
document.createElement("canvas").toBlob((picture) => {
  const item = new ClipboardItem({"text/plain": new Blob([text], {type: "text/plain"}), "image/png": picture});
  navigator.clipboard.write([item]).then(done, (error) => done(error.message));
});"""


class Browser(webdriver.Chrome):
    def one(self, selector):
        return self.find_element("css selector", selector)

    def all(self, selector):
        return self.find_elements("css selector", selector)

    def act_on(self, selector, action):
        """The page may draw the element anew after it is found. The action has then done nothing, and is repeated."""
        waiting = WebDriverWait(self, 40, 0.05, [StaleElementReferenceException])
        (result,) = waiting.until(lambda _: [action(self.one(selector))], f"no steady {selector}")
        return result

    def until(self, selector, words, seconds=40):
        waiting = WebDriverWait(self, seconds, 0.05, [StaleElementReferenceException])
        try:
            waiting.until(lambda _: any(words in each.text for each in self.all(selector)))
        except TimeoutException:
            pytest.fail(f"There is no {words!r} in {selector}. {self.current_url} says:\n{self.one('body').text}")

    def until_gone(self, selector):
        WebDriverWait(self, 40, 0.05).until_not(lambda _: self.all(selector), f"there is still a {selector}")

    def press(self, *keys):
        webdriver.ActionChains(self).send_keys(*keys).perform()

    def drop(self, path):
        self.execute_script(_DROP, path.name, list(path.read_bytes()))

    def paste_cells(self, selector, text):
        """From a spreadsheet, which puts a picture of them on the clipboard beside the text."""
        self.execute_cdp_cmd("Browser.grantPermissions", dict(permissions=["clipboardSanitizedWrite"]))
        self.click(selector)
        assert self.execute_async_script(_COPY_CELLS, text) is None
        self.one(selector).send_keys(webdriver.Keys.CONTROL, "v")

    def enter(self, selector):
        """Press it from the keyboard."""
        self.act_on(selector, lambda element: element.send_keys(webdriver.Keys.ENTER))

    def until_focus_in(self, selector):
        script = "return document.activeElement.closest(arguments[0])?.checkVisibility()"
        WebDriverWait(self, 40, 0.05).until(lambda _: self.execute_script(script, selector), f"no focus in {selector}")

    def until_loaded(self, selector, count):
        script = "return [...document.querySelectorAll(arguments[0])].filter((image) => image.naturalWidth).length"
        waiting = WebDriverWait(self, 40, 0.05)
        waiting.until(
            lambda _: self.execute_script(script, selector) == count, f"not {count} of {selector} have loaded"
        )

    def click(self, selector):
        """Away from the top, where the messages lie over the page."""
        scroll = "arguments[0].scrollIntoView({block: 'center'})"
        self.act_on(selector, lambda element: self.execute_script(scroll, element))
        self.act_on(selector, lambda element: element.click())

    @contextmanager
    def double_click(self, selector):
        """The block runs between the two clicks, which count as a double one however long it takes."""
        script = "arguments[0].scrollIntoView({block: 'center'}); return arguments[0].getBoundingClientRect()"
        area = self.act_on(selector, lambda element: self.execute_script(script, element))
        point = dict(x=area["x"] + area["width"] / 2, y=area["y"] + area["height"] / 2, button="left")

        def click(count):
            for kind in "mousePressed", "mouseReleased":
                self.execute_cdp_cmd("Input.dispatchMouseEvent", dict(type=kind, clickCount=count, **point))

        click(1)
        yield
        click(2)

    def open_tab(self, name):
        self.enter(f"nav [href='#{name}']")

    def drag_in(self, path):
        """A file or a folder, as from a file manager. It is let go just as it comes over another element."""
        data = dict(items=[], files=[str(path)], dragOperationsMask=1)
        for kind, y in ("dragEnter", 10), ("dragOver", 10), ("drop", 200):
            self.execute_cdp_cmd("Input.dispatchDragEvent", dict(type=kind, x=100, y=y, data=data))

    def drag_by_finger(self, element):
        """Over the middle of it."""
        area = self.execute_script("return arguments[0].getBoundingClientRect()", element)
        for kind, shares in ("touchStart", [0.2]), ("touchMove", [0.5]), ("touchMove", [0.8]), ("touchEnd", []):
            points = [dict(x=area["x"] + s * area["width"], y=area["y"] + s * area["height"]) for s in shares]
            self.execute_cdp_cmd("Input.dispatchTouchEvent", dict(type=kind, touchPoints=points))

    def is_in_view(self, element):
        script = "const {top, bottom} = arguments[0].getBoundingClientRect(); return top >= 0 && bottom <= innerHeight"
        return self.execute_script(script, element)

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
def serving(app, port=0):
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", int(port))) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()
