"""Finding and reading source files."""
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest

from debug_info import address_of, answer, ask, compile_in
from harness import run
from test_symbols import need_debuginfod_client

TEXT = "/* Größe */\n\nint main(void)\n{\n\treturn 0;\n}\n"
LINES = [f"{number} {line}" for number, line in enumerate(TEXT.splitlines(), 1)]


def build_main(folder, compiler, *flags, content=TEXT.encode()):
    """Returns the source, the binary, and the question that gives the source's lines."""
    source = folder / "src/main.c"
    source.parent.mkdir()
    source.write_bytes(content)
    binary = compile_in(folder, compiler, *flags, "src/main.c")
    return source, binary, f"source {address_of(binary, 'main')}"


def make_newer(source, binary):
    os.utime(source, (binary.stat().st_mtime + 2,) * 2)


@pytest.mark.parametrize("content", [
    TEXT.encode(), TEXT.replace("\n", "\r\n").encode(), TEXT.replace("\n", "\r").encode(),
    TEXT.encode("utf-8-sig"), TEXT.rstrip().encode(),
], ids=["clean", "crlf", "cr", "bom", "no-last-newline"])
def test_ways_of_saving(content, tmp_path):
    _, binary, question = build_main(tmp_path, "clang", content=content)
    assert answer(binary, question) == LINES
    assert ":5:" in answer(binary, question.replace("source", "line"))[0]


@pytest.mark.parametrize("built, now", [("\n", "\r\n"), ("\r\n", "\n"), ("\n", "\n")])
def test_checksum_ignores_times_and_line_endings(built, now, tmp_path):
    source, binary, question = build_main(tmp_path, "clang", "-gdwarf-5",
                                          content=TEXT.replace("\n", built).encode())
    source.write_bytes(TEXT.replace("\n", now).encode())
    make_newer(source, binary)
    assert answer(binary, question) == LINES


def test_checksum_finds_an_edit(tmp_path):
    source, binary, question = build_main(tmp_path, "clang", "-gdwarf-5")
    source.write_text(TEXT.replace("0", "1"))
    os.utime(source, (1, 1))
    answers, done = ask(binary, [question] * 200)
    assert answers[-1] == []
    assert done.stderr.startswith(f"{source} was edited after {binary} was built")
    assert done.stderr.count("\n") == 1
    answers, done = ask(binary, [question], "/", 0)
    assert answers[0][4] == "5 \treturn 1;" and "checksum differs" in done.stderr


def test_times_stand_in_for_a_checksum(tmp_path):
    source, binary, question = build_main(tmp_path, "gcc")
    assert answer(binary, question) == LINES
    if run("stat", "-c%W", tmp_path).stdout.strip() == "0":
        pytest.skip("this file system keeps no times of birth")
    make_newer(source, binary)
    answers, done = ask(binary, [question])
    assert answers == [[]] and done.stderr.startswith(f"{source} was written after {binary}")
    assert ask(binary, [question], "/", 0)[0] == [LINES]


def test_a_fresh_checkout_is_shown(tmp_path):
    source, binary, question = build_main(tmp_path, "gcc")
    os.utime(binary, (1e9, 1e9))
    answers, done = ask(binary, [question])
    assert answers == [LINES] and done.stderr.startswith(f"{source} is newer than {binary}")


def test_times_of_system_headers_say_nothing(tmp_path):
    source, binary, question = build_main(tmp_path, "gcc",
                                          f"-fdebug-prefix-map={tmp_path}=/usr/include")
    make_newer(source, binary)
    assert answer(binary, question, tmp_path, 2) == LINES


def test_prefix_as_in_objdump(tmp_path):
    source, binary, question = build_main(tmp_path, "gcc", f"-fdebug-prefix-map={tmp_path}=/a/b")
    assert answer(binary, question) == []
    assert answer(binary, question, tmp_path, 2) == LINES
    assert answer(binary, question, f"{tmp_path}/src/", 99) == LINES
    assert answer(binary, question, tmp_path, 1) == []
    shutil.copytree(source.parent, tmp_path / "root/a/b/src")
    assert answer(binary, question, tmp_path / "root", 0) == LINES
    assert answer(binary, question, env={"SYMFS": str(tmp_path / "root")}) == LINES


def test_relative_paths(tmp_path):
    _, binary, question = build_main(tmp_path, "gcc", f"-fdebug-prefix-map={tmp_path}=.")
    assert answer(binary, question, cwd="/") == LINES
    (tmp_path / "bin").mkdir()
    moved = binary.rename(tmp_path / "bin/program")
    assert answer(moved, question, cwd="/") == []
    assert answer(moved, question, cwd=tmp_path) == LINES
    assert answer(moved, question, tmp_path, 0, cwd="/") == LINES


@pytest.mark.parametrize("kind", ["fifo", "device", "folder", "huge", "empty"])
def test_what_is_no_source(kind, tmp_path):
    source, binary, question = build_main(tmp_path, "gcc")
    source.unlink()
    if kind == "fifo":
        os.mkfifo(source)
    elif kind == "device":
        source.symlink_to("/dev/zero")
    elif kind == "folder":
        source.mkdir()
    else:
        source.touch()
        os.truncate(source, 1 << 33 if kind == "huge" else 0)
    assert ask(binary, [question], timeout=10)[0] == [[]]


@pytest.mark.parametrize("fate", ["deleted", "edited"])
def test_source_from_debuginfod(fate, tmp_path):
    need_debuginfod_client()
    source, binary, question = build_main(tmp_path, "gcc")
    source.write_text("edited")
    make_newer(source, binary)
    if fate == "deleted":
        source.unlink()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if unquote(self.path).endswith(f"/source{source}") else 404)
            self.end_headers()
            self.wfile.write(TEXT.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
               "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"), "no_proxy": "127.0.0.1"}
        assert answer(binary, question, env=env) == LINES
        server.shutdown()
