"""A minimal client of headless Chromium, which speaks the DevTools protocol over a pair of pipes."""

import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager

CHROMIUM = shutil.which("chromium")
_FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
_FLAGS += " --disable-component-update --disable-sync --window-size=1100,900 --remote-debugging-pipe"
_TIMEOUT_SECONDS = 120


class Browser:
    """One tab. `events` holds the notifications since the last `open_page`."""

    def __init__(self, process):
        self._process = process
        self._buffer = b""
        self._session = {}
        self._request_count = 0
        self.events = []
        target = self.send_command("Target.createTarget", url="about:blank")
        self._session = self.send_command("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.send_command(f"{domain}.enable")

    def _read_message(self):
        while b"\0" not in self._buffer:
            is_readable = select.select([self._process.stdout], [], [], _TIMEOUT_SECONDS)[0]
            chunk = is_readable and os.read(self._process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium exited or timed out"
            self._buffer += chunk
        text, _, self._buffer = self._buffer.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def send_command(self, method, **parameters):
        self._request_count += 1
        request = {"id": self._request_count, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._read_message()).get("id") != self._request_count:
            pass
        return message["result"]

    def list_events(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open_page(self, path):
        self.events = []
        self.send_command("Page.navigate", url=path.as_uri())
        while not self.list_events("Page.loadEventFired"):
            self._read_message()

    def evaluate_script(self, expression):
        response = self.send_command("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in response, response
        return response["result"].get("value")


@contextmanager
def start_browser(profile_directory):
    """Yield a `Browser` whose profile is in `profile_directory`."""
    command = [CHROMIUM, *_FLAGS.split(), f"--user-data-dir={profile_directory}"] + ["--no-sandbox"] * (
        os.geteuid() == 0
    )
    redirection = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'  # Chromium reads descriptor 3 and writes 4
    with subprocess.Popen(
        ["sh", "-c", redirection, "sh", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
