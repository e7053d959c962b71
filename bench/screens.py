"""A program that runs in a pseudo-terminal, with the times of its screens."""
from __future__ import annotations

import ctypes
import fcntl
import os
import pty
import re
import select
import signal
import struct
import termios
import time
from collections.abc import Sequence
from pathlib import Path

Times = tuple[float, float]  # wall time, and the CPU time of all the program's threads


class Terminal:
    def __init__(self, command: Sequence[str]) -> None:
        self.start = time.perf_counter(), 0.0
        self.pid, self.terminal = pty.fork()
        if not self.pid:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
            os.execvpe(command[0], list(command), {**os.environ, "TERM": "xterm-256color"})
        self.clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(self.clock))

    def since(self, start: Times = (0, 0)) -> Times:
        return time.perf_counter() - start[0], time.clock_gettime(self.clock.value) - start[1]

    def wait_for(self, text: bytes, limit: float = 60) -> Times:
        """Returns the times since the program's start."""
        seen, end = b"", time.perf_counter() + limit
        while text not in seen:
            left = end - time.perf_counter()
            if left < 0 or not select.select([self.terminal], [], [], left)[0]:
                raise TimeoutError(f"the terminal does not show {text!r}")
            seen = seen[-len(text):] + os.read(self.terminal, 1 << 16)
        return self.since(self.start)

    def press(self, keys: str) -> Times:
        """An unused key follows, whose complaint shows that hotlens's browser is done."""
        os.write(self.terminal, b"\x1b[1;2D")  # Shift-Left, to clear the last complaint
        time.sleep(0.03)
        start = self.since()
        os.write(self.terminal, f"{keys}Z".encode())
        self.wait_for(b"does")
        return self.since(start)

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

    def close(self) -> None:
        os.killpg(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.terminal)
