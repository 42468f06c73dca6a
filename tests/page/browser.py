"""Drives headless Chromium through the DevTools protocol, over a pipe."""

import base64
import io
import itertools
import json
import os
import select
import subprocess

import numpy as np

from launcher import PATIENCE, eventually

PROGRAM = "chromium-headless-shell"
# The sandbox cannot start as root or in most containers, and only the daemon's own page is loaded.
FLAGS = ["--remote-debugging-pipe", "--no-sandbox", "--no-proxy-server", "--disable-gpu", "--log-level=3"]


class Browser:
    def __init__(self, profile):
        # Chromium reads commands from descriptor 3 and answers on 4.
        self._process = subprocess.Popen(
            [
                "sh",
                "-c",
                'exec "$@" 3<&0 4>&1 </dev/null >&2',
                "sh",
                PROGRAM,
                *FLAGS,
                f"--user-data-dir={profile}",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._ids = itertools.count(1)
        self._unread = b""
        self.tabs = {}

    def send(self, method, session=None, **params):
        message = {"id": next(self._ids), "method": method, "params": params}
        self._process.stdin.write(
            json.dumps(message | ({"sessionId": session} if session else {})).encode() + b"\0"
        )
        return message["id"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE)[0], "the browser does not answer"
            chunk = os.read(self._process.stdout.fileno(), 1 << 20)
            assert chunk, "the browser has gone"
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        return json.loads(text)

    def call(self, method, session=None, **params):
        """Waits for the answer, and hands events to their tabs meanwhile."""
        number = self.send(method, session, **params)
        while (message := self._receive()).get("id") != number:
            if "method" in message and (tab := self.tabs.get(message.get("sessionId"))):
                tab.take(message["method"], message["params"])
        assert "error" not in message, message
        return message["result"]

    def close(self):
        self.send("Browser.close")
        self._process.communicate(timeout=PATIENCE)


class Tab:
    """`answers` maps a route to a function that makes the JSON to give the page instead."""

    def __init__(self, browser, url, answers=None, width=1280, height=900):
        self._browser, self.answers = browser, answers or {}
        self.errors, self.requests = [], []
        self._target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = browser.call("Target.attachToTarget", targetId=self._target, flatten=True)[
            "sessionId"
        ]
        browser.tabs[self._session] = self
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        if self.answers:
            self.call("Fetch.enable", patterns=[{"urlPattern": f"*{route}"} for route in self.answers])
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.call("Page.navigate", url=url)

    def call(self, method, **params):
        return self._browser.call(method, self._session, **params)

    def take(self, event, params):
        if event == "Runtime.exceptionThrown":
            self.errors.append(params["exceptionDetails"])
        elif event == "Log.entryAdded" and params["entry"]["source"] != "network":
            self.errors.append(params["entry"])
        elif event == "Network.requestWillBeSent":
            self.requests.append(params["request"])
        elif event == "Fetch.requestPaused":
            [answer] = [
                each for route, each in self.answers.items() if params["request"]["url"].endswith(route)
            ]
            body = base64.b64encode(json.dumps(answer()).encode()).decode()
            self._browser.send(
                "Fetch.fulfillRequest",
                self._session,
                requestId=params["requestId"],
                responseCode=200,
                body=body,
            )

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def text(self, selector):
        """Of all that match and can be seen."""
        return self.evaluate(
            f"[...document.querySelectorAll({selector!r})]"
            ".filter(each => each.checkVisibility()).map(each => each.innerText).join('\\n')"
        )

    def wait_for(self, selector, words):
        try:
            eventually(lambda: words in self.text(selector) or self.errors)
        finally:
            assert not self.errors
            assert words in self.text(selector)

    def drag(self, selector, start, end):
        """Between two fractions of the element's width. Equal ones make a click."""
        box = self.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")
        for kind, share in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            place = {"x": box["left"] + share * box["width"], "y": box["top"] + box["height"] / 2}
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def click(self, selector):
        self.drag(selector, 0.5, 0.5)

    def type(self, selector, text):
        self.evaluate(f"document.querySelector({selector!r}).select()")
        self.evaluate(f"document.querySelector({selector!r}).focus()")
        self.call("Input.insertText", text=text)
        self.call("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r", windowsVirtualKeyCode=13)

    def pixels(self, selector):
        """A canvas, as an array of shape [height, width, 3]."""
        from PIL import Image  # Hosts that run the GPU's tests alone need not have it.

        url = self.evaluate(f"document.querySelector({selector!r}).toDataURL()")
        return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB"))

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def close(self):
        self._browser.call("Target.closeTarget", targetId=self._target)
        del self._browser.tabs[self._session]
