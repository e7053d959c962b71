"""The browser in all kinds of terminal, and the terminal after it."""
import re
import shutil
import signal

import pytest

from harness import DATA, HOTLENS, hotlens, make_recording, shapes
from terminal import Terminal

REPORT = ["report", *shapes("arm64")]
COLOR = re.compile(r"\x1b\[(\d+;)*3[0-7]m")


def commands(folder, *names):
    tasks = "".join(f"comm pid={pid} tid={pid} name={name}\nsample pid={pid} ip=1 count={pid}\n"
                    for pid, name in enumerate(names, 1))
    return ["report", "-s", "comm,cpu", "-i",
            make_recording(folder / "data", "event name=cycles\n" + tasks)]


def test_every_size_of_window_is_survived_and_filled():
    with Terminal(*REPORT, size=(80, 24)) as terminal:
        terminal.press("a", "S", "L", see="Loops, by")
        before = terminal.press("h", see="Keys")
        for width, height in (1, 1), (3, 2), (7, 5), (200, 3), (2, 60), (80, 24):
            terminal.tmux("resize-window", "-x", width, "-y", height)
            terminal.press()
        assert terminal.press(see="Keys").splitlines()[-1] == before.splitlines()[-1]
        terminal.press("q", "q", "q", see="[.] nested_loop")
        terminal.tmux("resize-window", "-x", 120, "-y", 8)
        terminal.until(lambda screen: screen.splitlines()[7].startswith("h help"))


def test_the_wheel_scrolls_and_a_click_moves(tmp_path):
    with Terminal(*commands(tmp_path, *(f"task{n:02}" for n in range(50)))) as terminal:
        def mouse(button):
            if terminal.ask("mouse_sgr_flag") == "1":
                return f"\x1b[<{button};10;6M"
            return f"\x1b[M{32 + button:c}{32 + 10:c}{32 + 6:c}"
        top = terminal.press(see="task49")
        terminal.press(mouse(65), see="task46", lose="task47")
        assert terminal.press(mouse(64), see="task49") == top
        terminal.press(mouse(0))
        terminal.cursor_on("task46")


def test_wide_characters_keep_the_columns_in_line(tmp_path):
    with Terminal(*commands(tmp_path, "abcdefghij", "日本語です")) as terminal:
        screen = terminal.press(see="日本語です")
        assert re.search(r"日本語です( +\d+)\n.*abcdefghij\1\n", screen)


def test_control_characters_are_shown_and_never_sent(tmp_path):
    with Terminal(*commands(tmp_path, "a%1b]2;x%07b", "c%0d%0a%ff%c2%9b", "e\u202ef")) as terminal:
        screen = terminal.press(see=r"a\x1b]2;x\x07b")
        assert r"c\x0d\x0a\xff\xc2\x9b" in screen and r"e\u202ef" in screen
        terminal.press("End", "t", see=r"only command a\x1b]2;x\x07b")
        assert terminal.ask("pane_title") != "x"


def test_outside_utf8_all_is_ascii(tmp_path):
    with Terminal(*REPORT, env={"LC_ALL": "C"}) as terminal:
        screen = terminal.press("a", "/", "b.ne", "Enter", see="+->")
        assert screen.isascii() and "+--b.ne" in screen
    with Terminal(*commands(tmp_path, "日本"), env={"LC_ALL": "C"}) as terminal:
        terminal.press(see=r"\u65e5\u672c")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colours_leave_the_background_alone(no_color):
    with Terminal(*REPORT, env={"NO_COLOR": no_color}) as terminal:
        terminal.press("a", "Home", see="Hottest loops")
        screen = terminal.screen("-e")
        assert bool(COLOR.search(screen)) != bool(no_color)
        assert not re.search(r"\x1b\[(\d+;)*4[0-8][;m]", screen)


def test_ctrl_z_gives_the_terminal_back_and_fg_takes_it_again():
    with Terminal(*REPORT) as terminal:
        before = terminal.press("a", see="Hottest loops")
        terminal.press("C-z")
        assert f"status {128 + signal.SIGTSTP}" in terminal.restored()
        assert terminal.press("Enter", see="Hottest loops") == before
        terminal.press("q", see="[.] nested_loop")


def test_ctrl_c_quits_from_any_depth():
    with Terminal(*REPORT) as terminal:
        terminal.press("a", "L", "h", see="Keys")
        terminal.press("C-c")
        assert "status 0" in terminal.restored()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGABRT,
                                    signal.SIGHUP, signal.SIGSEGV])
def test_a_fatal_signal_restores_the_terminal(number):
    options = "handle_segv=0"
    with Terminal(*REPORT, env={"ASAN_OPTIONS": options, "TSAN_OPTIONS": options}) as terminal:
        terminal.press(see="[.] nested_loop")
        terminal.signal(number)
        assert f"status {128 + number}" in terminal.restored()


def test_an_input_that_shrinks_is_told_on_a_restored_terminal(tmp_path):
    data = shutil.copy(DATA / "arm64/flat.data", tmp_path)
    with Terminal("report", "-i", data, "--symfs", DATA / "arm64/symfs") as terminal:
        terminal.press(see="[.] nested_loop")
        open(data, "w").close()
        terminal.press("T")
        assert "flat.data shrank" in terminal.restored().replace("\n", "")


@pytest.mark.parametrize("words, config, term, browses", [
    ([], "", "xterm", True), (["--stdio"], "", "xterm", False), ([], "", "dumb", False),
    ([], "off", "xterm", False), (["--tui"], "off", "xterm", True),
    (["--no-tui"], "on", "xterm", False)])
@pytest.mark.parametrize("command", ["report", "annotate"])
def test_when_the_browser_opens(tmp_path, command, words, config, term, browses):
    (tmp_path / "config").write_text(f"[tui]\n{command} = {config}\n" if config else "")
    with Terminal("--no-pager", command, *shapes("arm64"), *words,
                  env={"PERF_CONFIG": tmp_path / "config", "TERM": term}) as terminal:
        terminal.press(see="h help" if browses else "status 0")


def test_keys_come_from_the_terminal_when_the_recording_comes_from_a_pipe(tmp_path):
    data = make_recording(tmp_path / "data", "event name=cycles\nsample ip=1\n", "pipe")
    with Terminal("-c", 'cat "$1" | "$0" report --tui -i -', HOTLENS, data,
                  program="sh") as terminal:
        terminal.press("h", see="Keys")


def test_what_cannot_be_shown_is_said():
    assert "not a terminal" in hotlens(*REPORT, "--tui", status=1).stderr
    assert "asks for text" in hotlens(*REPORT, "--tui", "--stdio", status=1).stderr
    assert "apply to the browser" in hotlens(*REPORT, "-M", "intel").stderr
    with Terminal(*REPORT, env={"TERM": "no-such-terminal"}) as terminal:
        assert "TERM names a terminal" in terminal.restored()
