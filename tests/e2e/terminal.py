"""A program in a terminal of a private tmux server, for tests that look at its screen."""
import os
import re
import select
import shlex
import tempfile
import time
from pathlib import Path

from harness import HOTLENS, need, run

PATIENCE = 60
BUSY = re.compile(r"\A\s*\Z|^(Grouping|Reading|Waiting)\b.*\.\.\.\s*\Z", re.M)
STATE, FOREGROUND = 0, 5


def task_fields(pid):
    """The fields of /proc/PID/stat that follow the name."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


class Terminal:
    """hotlens under a shell that then prints its exit status and whether the terminal is intact."""

    def __init__(self, *words, size=(100, 30), env=None, cwd=None, program=HOTLENS,
                 typed_ahead=()):
        self.folder = tempfile.TemporaryDirectory()
        self.socket = f"{self.folder.name}/tmux"
        settings = [f"{name}={value}" for name, value in (env or {}).items()]
        command = shlex.join(["env", *settings, str(program), *map(str, words)])
        # With job control, as at a prompt: a stopped program comes back when Enter is pressed.
        script = f"""{"stty -icanon -icrnl -echo; echo waiting; read go" if typed_ahead else ":"}
            set -m; ulimit -c 0; trap : INT; before=$(stty -g)
            finish() {{
                status=$?; [ "$(stty -g)" = "$before" ] && echo "intact, status $status"; read line
            }}
            {command}; finish; fg; finish"""
        self.tmux("-f", "/dev/null", "-u", "new-session", "-d", "-x", size[0], "-y", size[1],
                  "-c", cwd or self.folder.name, need("dash"), "-c", script)
        self.shell, self.device = self.ask("pane_pid"), self.ask("pane_tty")
        self.until(str.strip)
        if typed_ahead:
            # They wait in the terminal, so the program has them from its first screen on.
            keys = ["\x1bOB" if key == "Down" else key for key in typed_ahead]
            self.tmux("send-keys", "--", "C-j", *keys)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")
        self.folder.cleanup()

    def tmux(self, *words):
        return run(need("tmux"), "-S", self.socket, *words).stdout

    def ask(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def has_read_its_keys(self):
        """Whether no key is unread, and the program in the foreground waits, but not for a lock."""
        device = os.open(self.device, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        is_unread = select.select([device], [], [], 0)[0]
        os.close(device)
        try:
            program = task_fields(self.shell)[FOREGROUND]
            return not is_unread and task_fields(program)[STATE] == "S" and \
                "futex" not in Path(f"/proc/{program}/wchan").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return False  # the program has just ended

    def until(self, test):
        """The first screen that passes the test and stays as it is once all keys have been read."""
        deadline, last, was_idle = time.monotonic() + PATIENCE, None, False
        while time.monotonic() < deadline:
            screen = self.screen()
            if was_idle and screen == last and test(screen):
                return screen
            last, was_idle = screen, self.has_read_its_keys()
            time.sleep(0.02)
        raise AssertionError(f"the screen stays at:\n{last}")

    def press(self, *keys, see="", lose=None):
        """Sends keys by tmux's names, and waits for one text to be there and another to be gone."""
        for key in keys:
            self.tmux("send-keys", "--", key)
            if key == "Escape":
                time.sleep(0.1)  # or it would begin an escape sequence

        def has_changed(screen):
            # A text is also gone from a screen that has not been drawn yet.
            return see in screen and not (lose and (lose in screen or BUSY.search(screen)))
        return self.until(has_changed)

    def cursor_on(self, text):
        """Waits until the highlighted row, not counting the title and last line, holds the text."""
        def highlighted(_):
            rows = [self.screen("-e", "-S", row, "-E", row)
                    for row, line in enumerate(self.screen().splitlines()[:-1])
                    if row and text in line]
            return any("\x1b[7m" in row for row in rows)
        return self.until(highlighted)

    def signal(self, number):
        with open(f"/proc/{self.shell}/task/{self.shell}/children") as children:
            os.kill(int(children.read()), number)

    def restored(self):
        """Waits for the shell, checks the terminal's modes and returns the screen."""
        screen = self.press(see="intact, status")
        modes = "alternate_on", "cursor_flag", "mouse_any_flag", "keypad_cursor_flag"
        assert [self.ask(mode) for mode in modes] == ["0", "1", "0", "0"]
        return screen
