"""top, as text and in the browser, watching programs whose profile is known."""
import os
import re
import shutil
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import HOTLENS, build, hotlens, need
from recording_support import assert_three_to_one, started
from terminal import PATIENCE, Terminal

pytestmark = pytest.mark.usefixtures("perf_events")
EVENT = ["-e", "cpu-clock:u"]


@contextmanager
def running(program):
    with started(program, 120000, "thread") as process:
        process.tid = int(process.stdout.readline())
        yield process


@pytest.fixture
def busy(split):
    with running(split) as process:
        yield process


@contextmanager
def text_top(*words):
    with started(HOTLENS, "top", "-n", "-d", 0.1, *words) as top:
        yield top


def page_with(top, test):
    """The next page that passes the test."""
    deadline, page = time.monotonic() + PATIENCE, ""
    for line in top.stdout:
        page += line
        if page.endswith(("\n\n\n", "# No samples\n\n")) and page.startswith("# Last"):
            if test(page):
                return page
            assert time.monotonic() < deadline, page
            page = ""
        page = page.lstrip("\n")
    raise AssertionError(top.stderr.read())


def counts(text):
    rows = re.findall(r"^[ +-]*(?: *[\d.]+%)+ +(\d+) .*\[[.k]\] (\S+)", text, re.M)
    return {name: int(count) for count, name in rows}


def has_enough(text):
    return counts(text).get("light", 0) > 100


def span(text):
    return float(re.search(r"Last ([\d.]+) s", text)[1])


def pages_for(top, seconds):
    end = time.monotonic() + seconds
    return page_with(top, lambda _: time.monotonic() > end)


@pytest.mark.parametrize("options", ["-p PID", "-t TID", "-p PID -c 200000", "-p PID -F 3000 -K",
                                     "-p PID -s +comm"])
def test_text_shows_the_split(busy, options):
    words = options.replace("PID", str(busy.pid)).replace("TID", str(busy.tid)).split()
    with text_top(*EVENT, *words) as top:
        page = page_with(top, has_enough)
    assert_three_to_one(counts(page))
    assert "lost: 0\n" in page and "\033" not in page and "IPC" not in page
    assert ("Command" in page) == ("comm" in options) and "three_to_one" in page


@pytest.mark.threads
@pytest.mark.parametrize("options", ["-g", "--call-graph dwarf,1024,flat -F 1000"])
def test_text_call_graphs(busy, options):
    with text_top(*EVENT, "-p", busy.pid, *options.split()) as top:
        page = page_with(top, lambda page: counts(page).get("heavy", 0) > 100)
    assert float(re.search(r"([\d.]+)% +0.00% .*\] worker", page)[1]) > 90
    assert ("---" in page) == (options == "-g")


@pytest.mark.slow
def test_rows_and_filters(busy):
    with text_top(*EVENT, "-p", busy.pid, "-E", 1) as top:
        assert len(counts(page_with(top, lambda page: counts(page).get("heavy", 0) > 200))) == 1
    with text_top(*EVENT, "-p", busy.pid, "--symbols", "light,work") as top:
        assert "heavy" not in page_with(top, has_enough)
    with text_top("-e", "cpu-clock", "-p", busy.pid, "-U") as top:
        assert "[.]" not in pages_for(top, 0.5)


@pytest.mark.threads
@pytest.mark.slow
@pytest.mark.parametrize("options", [["-z"], ["--window", 0.3]])
def test_old_samples_fall_out_and_names_stay(split, options):
    with running(shutil.copy(split, "./mine")) as process, \
            text_top(*EVENT, "-p", process.pid, "-s", "comm,sym", *options) as top:
        page_with(top, counts)
        process.send_signal(signal.SIGSTOP)
        page_with(top, lambda page: "No samples" in page)
        pages_for(top, 1.5)
        process.send_signal(signal.SIGCONT)
        assert re.search(r"mine +\[.\] heavy", page_with(top, lambda page: "heavy" in page))


def test_a_rebuilt_program_keeps_its_names(split):
    with running(shutil.copy(split, "./mine")) as process:
        os.kill(process.pid, signal.SIGSTOP)
        with text_top(*EVENT, "-p", process.pid) as top:
            page_with(top, bool)
            os.rename(shutil.copy("/bin/true", "new"), "mine")
            os.kill(process.pid, signal.SIGCONT)
            assert_three_to_one(counts(page_with(top, has_enough)))


@pytest.mark.parametrize("flags", ["--build-id", "--build-id=none"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_replaced_library_keeps_its_names(when, flags):
    Path("lib.c").write_text("void in_library(void) { for (;;) __asm__ volatile(\"\"); }")
    Path("app.c").write_text("""#include <stdio.h>
        void in_library(void);
        int main(void) { puts("ready"); fflush(stdout); getchar(); in_library(); }""")
    library = build("lib.c", Path("lib.so").resolve(), "-shared", "-fPIC", f"-Wl,{flags}")
    with started(build("app.c", "app", library).resolve()) as process:
        process.stdout.readline()
        if when == "before":
            if not any(map(os.path.exists, Path(f"/proc/{process.pid}/map_files").iterdir())):
                pytest.skip("this needs the right to open a process's mapped files")
            os.rename(shutil.copy("/bin/true", "new"), library)
        with text_top(*EVENT, "-p", process.pid, "-F", 200) as top:
            page_with(top, bool)
            if when == "after":
                os.rename(shutil.copy("/bin/true", "new"), library)
            print(file=process.stdin, flush=True)
            assert "in_library" in page_with(top, lambda page: "lib.so" in page)


@pytest.mark.slow
def test_a_child_keeps_the_name_and_mappings_of_a_parent_that_is_long_gone():
    script = """import os, sys
input()
if os.fork():
    os._exit(0)
input()
while True:
    sum(range(1000))"""
    with started(sys.executable, "-c", script, start_new_session=True) as parent, \
            text_top(*EVENT, "-p", parent.pid, "--window", 0.2, "-s", "comm,dso") as top:
        try:
            page_with(top, bool)
            for _ in range(2):
                print(file=parent.stdin, flush=True)
                pages_for(top, 2)
            page = page_with(top, lambda page: "%" in page)
        finally:
            os.killpg(parent.pid, signal.SIGKILL)
    assert re.search(r"% +\d+ +python\S* +\S*python", page) and "unknown" not in page


def test_new_jit_code_gets_names():
    source = Path("jit.c")
    source.write_text("""#include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        extern char __start_spin[], __stop_spin[];
        __attribute__((section("spin"), used)) void loop(void) { for (;;) __asm__ volatile(""); }
        int main(void) {
            size_t size = __stop_spin - __start_spin;
            char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            __builtin___clear_cache(memcpy(code, __start_spin, size), code + size);
            printf("%lx 1000 compiled\\n", (unsigned long)code);
            fflush(stdout);
            ((void (*)(void))code)();
        }""")
    with started(build(source, "./jit").resolve()) as process:
        line, names = process.stdout.readline(), Path(f"/tmp/perf-{process.pid}.map")
        with text_top(*EVENT, "-p", process.pid, "-F", 200) as top:
            page_with(top, lambda page: "[JIT]" in page)
            try:
                names.write_text(line)
                page_with(top, lambda page: "compiled" in page)
            finally:
                names.unlink()


@pytest.mark.slow
@pytest.mark.parametrize("target", ["-p", "-t"])
def test_tasks_that_have_ended_are_forgotten(target):
    """The browser's description of the recording has its size."""
    script = f"while read -r count; do for i in $(seq $count); do {need('true')}; done; echo; done"

    def size(terminal):
        screen = terminal.press("i", see="data size")
        terminal.press("q", lose="data size")
        return int(re.search(r"data size *: (\d+)", screen)[1])

    def spawn(count):
        print(count, file=shell.stdin, flush=True)
        shell.stdout.readline()

    with started("sh", "-c", script) as shell, \
            Terminal("top", *EVENT, target, shell.pid, "-F", 1, "-d", 0.1, "--window", 0.5) as top:
        wait_for(top, "Last")
        before = size(top)
        spawn(300)
        deadline = time.monotonic() + PATIENCE
        while True:
            # Newer records show how old the others are.
            time.sleep(0.6)
            spawn(1)
            if size(top) < before + 12000:
                break
            assert time.monotonic() < deadline


@pytest.mark.slow
def test_lost_samples_are_shown(busy):
    with text_top(*EVENT, "-p", busy.pid, "-m", 1) as top:
        page_with(top, counts)
        top.send_signal(signal.SIGSTOP)
        time.sleep(1.5)
        top.send_signal(signal.SIGCONT)
        assert re.search(r"lost: \d+ \([\d.]+%", page_with(top, lambda page: "lost: 0" not in page))
        top.send_signal(signal.SIGINT)
        assert "records were lost" in top.communicate()[1] and top.returncode == 0


def test_text_ends_with_the_process(busy):
    with text_top(*EVENT, "-p", busy.pid) as top:
        page_with(top, counts)
        busy.kill()
        assert "have ended" in top.communicate()[1] and top.returncode == 0


def test_the_whole_machine_is_the_default(busy):
    done = hotlens("top", *EVENT, "-F", 500, "-d", 0.5, "--iterations", 2, status=None)
    if "cannot open the event" in done.stderr:
        pytest.skip(done.stderr)
    # Other tests run damaged programs meanwhile.
    assert done.returncode == 0 or (done.returncode == 1 and "at offset" in done.stderr)
    assert done.stdout.count("of all CPUs") == 2
    assert re.search(r"three_to_one +\[.\] heavy", done.stdout)


@pytest.mark.parametrize("options, message", [
    ("-K -U", "hide every sample"), ("-d 0", "--delay"), ("--window 1e9", "--window"),
    ("-s nonsense", "--sort"), ("--call-graph dwarf,sideways", "sideways"), ("--tui", "terminal"),
    ("--sym-annotate main", "not supported"), ("--ignore-callees main", "no call stacks"),
    ("-e nonsense", "nonsense"),
])
def test_refusals(options, message):
    done = hotlens("top", *EVENT, "-p", os.getpid(), *options.split(), status=None)
    assert done.returncode in (1, 129) and message in done.stderr and not done.stdout


def wait_for(terminal, test):
    """A screen that passes the test or holds the text; it need not stay as it is."""
    deadline = time.monotonic() + PATIENCE
    while True:
        screen = terminal.screen()
        if test(screen) if callable(test) else test in screen:
            return screen
        assert time.monotonic() < deadline, screen
        time.sleep(0.05)


def browser(process, *words, **options):
    return Terminal("top", *EVENT, "-n", "-d", 0.2, "-p", process.pid, *words, **options)


@pytest.mark.threads
@pytest.mark.slow
def test_browser_follows_freezes_and_zeroes(busy):
    with browser(busy) as terminal:
        wait_for(terminal, lambda screen: has_enough(screen) and span(screen) > 2)
        frozen = terminal.press("f", see="frozen")
        assert_three_to_one(counts(frozen))
        time.sleep(0.6)
        assert counts(terminal.press("Home", "d", see="binary three_to_one"))["heavy"] == \
            counts(frozen)["heavy"]
        terminal.press("f", lose="frozen")
        screen = wait_for(terminal, lambda s: counts(s).get("heavy", 0) > counts(frozen)["heavy"])
        assert "binary three_to_one" in screen
        terminal.press("z", see="[z]")
        wait_for(terminal, lambda screen: span(screen) < 1)
        terminal.press("z", lose="[z]")
        wait_for(terminal, lambda screen: span(screen) > 2)
        terminal.press("q")
        assert "status 0" in terminal.restored()


@pytest.mark.threads
@pytest.mark.slow
def test_browser_annotates_and_unfolds(busy):
    with browser(busy, "-g", "--no-children", "--source") as terminal:
        wait_for(terminal, has_enough)
        for _ in range(2):
            terminal.press("Home", "a", see="SPIN(heavy)")
            terminal.press("q", see="Last")
        before = counts(terminal.press("e", see="worker"))["heavy"]
        assert "worker" in wait_for(terminal, lambda s: counts(s).get("heavy", 0) > before)


@pytest.mark.threads
@pytest.mark.parametrize("options", [[], ["--stdio"]])
@pytest.mark.parametrize("end", ["key", "process"])
def test_the_terminal_is_restored(busy, options, end):
    with browser(busy, *options) as terminal:
        wait_for(terminal, "heavy")
        if end == "key":
            terminal.press("C-c")
        else:
            busy.kill()
        screen = terminal.restored()
    assert "status 0" in screen and ("have ended" in screen) == (end == "process")


def test_text_fits_a_terminal(busy):
    with browser(busy, "--stdio", "-g", size=(70, 14)) as terminal:
        wait_for(terminal, lambda screen: screen.startswith("# Last") and "---" in screen)
