"""The main path through the HTML page in real Firefox, by its own protocol, Marionette."""
import json
import os
import socket
import time

import pytest
from harness import need
from html_support import ARM, make_page
from recording_support import started

pytestmark = pytest.mark.slow

PATIENCE = 120
ENTER, RIGHT = "\ue007", "\ue014"
# With no names to resolve and no proxy, the browser's own services reach nobody.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0,
               "network.trr.mode": 5, "network.captive-portal-service.enabled": False,
               "network.connectivity-service.enabled": False, "fission.autostart": False,
               "dom.ipc.processPrelaunch.enabled": False}
SETTLE = """const done = arguments[0];
const check = () => document.body.ariaBusy === "false" ? done() : setTimeout(check, 5);
requestAnimationFrame(() => setTimeout(check));"""


class Firefox:
    def __init__(self, stream):
        self.stream = stream
        self.receive()
        self.send("NewSession")
        self.send("SetTimeouts", script=1000 * PATIENCE)

    def receive(self):
        size = b""
        while not size.endswith(b":"):
            size += self.stream.read(1) or pytest.fail("Firefox has closed the connection")
        return json.loads(self.stream.read(int(size[:-1])))

    def send(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error
        return result

    def settle(self):
        self.send("ExecuteAsyncScript", script=SETTLE, args=[])
        return self

    def text(self, selector):
        return self.send("ExecuteScript", args=[selector],
                         script="return document.querySelector(arguments[0]).textContent")["value"]

    def click(self, text):
        found = self.send("FindElement", using="xpath", value=f"//*[text()='{text}']")["value"]
        self.send("ElementClick", id=next(iter(found.values())))
        return self.settle()

    def press(self, keys):
        for key in keys:
            self.send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": [
                {"type": kind, "value": key} for kind in ("keyDown", "keyUp")]}])
            self.settle()
        return self


@pytest.fixture
def firefox(tmp_path):
    (tmp_path / "user.js").write_text("".join(
        f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items()))
    port, deadline = tmp_path / "MarionetteActivePort", time.monotonic() + PATIENCE
    with started("env", "-i", f"PATH={os.environ['PATH']}", f"HOME={tmp_path}", need("firefox-esr"),
                 "--headless", "--marionette", "--no-remote", "--profile", tmp_path) as process:
        while not (port.exists() and port.read_text()):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        with socket.create_connection(("127.0.0.1", int(port.read_text())), PATIENCE) as link:
            yield Firefox(link.makefile("rwb"))


def test_from_the_flame_graph_to_an_instruction_and_back(firefox, tmp_path):
    firefox.send("Navigate", url=make_page(tmp_path, *ARM).as_uri())
    everything = firefox.settle().text("#total")
    assert firefox.click("inlined").text("#flame-status .name") == "inlined"
    assert firefox.click("Open function").text("main h2") == "inlined"
    assert float(firefox.text("#instructions [aria-selected=true] .cost")) > 10
    assert firefox.press("/0x2c1b" + ENTER).text("#found").startswith("1 of ")
    assert "0x2c1b3c6du" in firefox.text("#source [aria-selected=true]")
    firefox.send("Back")
    assert firefox.settle().text("#flame-status .name") == "inlined"
    assert firefox.press("2").text("#table [aria-selected=true] .function") == "inlined"
    assert firefox.press("t" + RIGHT).text("#total") != everything
