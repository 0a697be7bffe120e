"""A stock Firefox behind a few of Playwright's names. Playwright itself needs a newer one."""

import json
import re
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

_KEYS = {"Tab": "\ue004", "Enter": "\ue007", "Shift": "\ue008", "Escape": "\ue00c"}


class FirefoxPage:
    """Speaks WebDriver BiDi."""

    def __init__(self, socket):
        self._socket, self.keyboard = socket, SimpleNamespace(press=self._press)
        self._call("session.new", capabilities={})
        self._tab = self._call("browsingContext.create", type="tab")["context"]

    def goto(self, url):
        self._call("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def set_viewport_size(self, size):
        self._call("browsingContext.setViewport", context=self._tab, viewport=size)

    def evaluate(self, expression):
        expression = f"(async () => JSON.stringify(await ({expression}) ?? null))()"
        target = {"context": self._tab}
        reply = self._call(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def _press(self, keys):
        values = [_KEYS.get(key, key) for key in keys.split("+")]
        actions = [{"type": "keyDown", "value": value} for value in values]
        actions += [{"type": "keyUp", "value": value} for value in reversed(values)]
        source = {"type": "key", "id": "keyboard", "actions": actions}
        self._call("input.performActions", context=self._tab, actions=[source])

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": 0, "method": method, "params": params}))
        reply = json.loads(self._socket.recv(timeout=120))
        assert reply["type"] == "success", reply
        return reply["result"]


@contextmanager
def open_firefox_page(program, profile):
    from websockets.sync.client import connect

    command = [program, "--headless", "--remote-debugging-port=0", "--profile", profile]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as process:
        try:
            address = next(filter(None, (re.search(r"ws://\S+", line) for line in process.stderr)))
            with connect(f"{address[0]}/session", proxy=None, open_timeout=120) as socket:
                yield FirefoxPage(socket)
        finally:
            process.terminate()
