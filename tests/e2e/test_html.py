"""The file that `html` writes. test_html_page.py looks at it in a browser."""
import json
import random
import shutil
from collections import Counter

import pytest
from harness import DATA, ROOT, corpus, hotlens, make_recording, shapes
from html_support import ARM, SECOND, STACKED, blocks, make_page, random_recording, stacks
from toy import BASE, USER, address, counts, sample, toy

SOURCE_LINE = "x = (x ^ x >> 15) * 0x2c1b3c6du;"


def codes(page):
    found = blocks(page)
    names = found["samples"]["functions"]["name"]
    return {names[int(name[5:])]: code for name, code in found.items() if name.startswith("code-")}


def omissions(page):
    return "\n".join(blocks(page)["about"]["omissions"])


def own(found):
    sums = Counter()
    for (event, stack), value in found.items():
        sums[event, stack[-1]] += value
    return sums


@pytest.mark.parametrize("seed", range(4))
def test_every_stack_has_its_true_weight(tmp_path, seed):
    words, samples = random_recording(tmp_path, random.Random(seed), 300)
    truth = Counter()
    for one in samples:
        truth[["cycles", "misses"][one["event"]], tuple(reversed(one["stack"]))] += one["period"]
    assert stacks(make_page(tmp_path, *words)) == truth


@pytest.mark.parametrize("arch", ["arm64", "armhf", "ppc64el", "riscv64", "s390x"])
def test_functions_have_the_reports_samples_and_their_code(tmp_path, arch):
    page = make_page(tmp_path, *shapes(arch), "-d", "shapes")
    shown = {name: count for (_, name), count in own(stacks(page, "samples")).items()}
    reported = counts(*shapes(arch), "-d", "shapes", keys="sym")
    assert sum(shown.values()) == sum(reported.values())
    assert all(shown[name] == reported[name] > 0 for name in ("nested_loop", "inlined", "leaf"))
    assert {loop["depth"] for loop in codes(page)["nested_loop"]["loops"]} == {0, 1}
    assert "shares are of those" in omissions(page)


def test_source_is_announced_and_can_be_left_out(tmp_path):
    done = hotlens("html", *ARM, cwd=tmp_path)
    assert "source code from 1 file; --no-source" in done.stderr and not done.stdout
    assert SOURCE_LINE in json.dumps(blocks(tmp_path / "profile.html"))
    done = hotlens("html", *ARM, "--no-source", cwd=tmp_path)
    assert "no source code" in done.stderr
    page = tmp_path / "profile.html"
    assert "--no-source" in omissions(page)
    for code in codes(page).values():
        assert not any(text for kind, text in zip(code["source"]["kind"], code["source"]["text"])
                       if kind)
    assert 45 in codes(page)["inlined"]["source"]["line"]


@pytest.mark.parametrize("saved", [lambda text: text.replace(b"\n", b"\r\n"),
                                   lambda text: b"\xef\xbb\xbf" + text, bytes.rstrip])
def test_source_as_people_save_it(tmp_path, saved):
    (tmp_path / "shapes.c").write_bytes(saved((ROOT / "examples/shapes.c").read_bytes()))
    page = make_page(tmp_path, *shapes("arm64"), "--prefix", tmp_path, name="a page é.html")
    assert codes(page) == codes(make_page(tmp_path, *ARM))


def test_any_number_of_threads_writes_the_same_page(tmp_path):
    words, _ = random_recording(tmp_path, random.Random(1), 8000, depth=30)
    for recording in ARM, [*words, "--max-size", "0.25"]:
        pages = [blocks(make_page(tmp_path, *recording, "--jobs", jobs)) for jobs in (1, 5)]
        for page in pages:
            del page["about"]["facts"]
        assert pages[0] == pages[1]


def test_a_small_page_keeps_every_functions_own_samples_and_says_what_it_lost(tmp_path):
    words, _ = random_recording(tmp_path, random.Random(2), 12000, depth=30)
    full = make_page(tmp_path, *words, name="full.html")
    small = make_page(tmp_path, *words, "--max-size", "0.25")
    assert small.stat().st_size <= 250000 < full.stat().st_size
    assert own(stacks(small)) == own(stacks(full))
    assert "[rare callers]" in omissions(small) and not omissions(full)
    kept, true = stacks(small), stacks(full)
    assert all(true[key] == value for key, value in kept.items() if "[rare callers]" not in key[1])


def test_code_is_left_out_coldest_first(tmp_path):
    page = make_page(tmp_path, *ARM, "--percent-limit", "10")
    assert set(codes(page)) == {"nested_loop", "bit_tests", "jump_table"}
    assert "below 10%" in omissions(page)
    folder = corpus("emulated/arm64")
    page = make_page(tmp_path, "-f", "-i", folder / "fp.data", "--symfs", folder / "symfs",
                     "--max-size", "0.2")
    assert page.stat().st_size <= 200000
    assert "nested_loop" in codes(page) and "no room" in omissions(page)


def test_the_syntax_can_be_chosen(tmp_path):
    words = ["-i", DATA / "mem-group/perf.data", "--symfs", DATA / "mem-group/symfs"]
    assert "%rax" in "".join(codes(make_page(tmp_path, *words))["both"]["text"])
    assert "%" not in "".join(codes(make_page(tmp_path, *words, "-M", "intel"))["both"]["text"])


def test_times_far_apart_or_missing(tmp_path):
    words = toy(tmp_path, sample("f1", time=SECOND) + sample("f2", time=2**63), events=STACKED)
    assert 2 <= blocks(make_page(tmp_path, *words))["samples"]["time"]["count"] <= 500
    words = toy(tmp_path, sample("f1") + sample("f2"), events="event fields=0x10103\n")
    assert blocks(make_page(tmp_path, *words))["samples"]["time"]["count"] == 0


def test_a_damaged_recording_gives_a_page_that_says_so(tmp_path):
    whole = (DATA / "arm64/flat.data").read_bytes()
    (tmp_path / "cut.data").write_bytes(whole[:len(whole) // 2])
    hotlens("html", "-i", "cut.data", cwd=tmp_path)
    assert "cut.data is truncated" in str(blocks(tmp_path / "profile.html")["about"]["warnings"])
    assert stacks(tmp_path / "profile.html")


def test_several_recordings_merge(tmp_path):
    words = ["-i", DATA / "mem-group/perf.data", "--symfs", DATA / "mem-group/symfs"]
    shutil.copy(words[1], tmp_path / "again.data")
    once = stacks(make_page(tmp_path, *words))
    page = make_page(tmp_path, *words, "-i", tmp_path / "again.data")
    assert stacks(page) == once + once
    assert "again.data" in str(blocks(page)["about"]["facts"]) and "Cache lines" in omissions(page)


def test_a_bundle_gives_the_same_code(tmp_path):
    hotlens("bundle", *ARM, "-o", tmp_path / "all.tar.zst")
    bundled = codes(make_page(tmp_path, "-i", tmp_path / "all.tar.zst"))
    assert bundled == codes(make_page(tmp_path, *ARM)) and SOURCE_LINE in str(bundled)


def test_a_run_of_frames_without_symbols_is_one(tmp_path):
    chain = ",".join(map(str, [USER, address("f1"), BASE + 0x8000, BASE + 0x8010, address("f2")]))
    words = toy(tmp_path, f"sample ip={address('f1')} chain={chain}\n", events=STACKED)
    assert list(stacks(make_page(tmp_path, *words))) == [("cycles", ("f2", "[JIT]", "f1"))]


def test_the_title_names_the_program_and_not_its_busiest_thread(tmp_path):
    words = toy(tmp_path, "comm pid=1 tid=2 name=worker-3\n" + sample("f1", tid=2, count=9) +
                sample("f2"), events=STACKED)
    assert blocks(make_page(tmp_path, *words))["about"]["title"] == "toy (perf.data)"


def test_the_page_can_go_to_standard_output(tmp_path):
    assert hotlens("html", *ARM, "-o", "-", cwd=tmp_path).stdout.endswith("</html>\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("words, message", [
    (["--max-size", "0.01"], "--max-size: a page can have from 0.2 to 400 MB"),
    (["--tid", "1"], "nothing to make a page of"),
    (["--baseline", "missing.data"], "--baseline: "),
    (["--baseline", "other.data"], "other.data has no samples of cycles"),
    (["--baseline", "other.data", "--baseline", "./other.data"], "is given twice"),
    (["--prefix-strip", "1"], "needs --prefix"),
    (["-o", "perf.data"], "perf.data"),
    (["--baseline", "other.data", "-o", "other.data"], "other.data"),
])
def test_a_refusal_leaves_every_file_as_it_was(tmp_path, words, message):
    shutil.copy(DATA / "arm64/flat.data", tmp_path / "perf.data")
    make_recording(tmp_path / "other.data", "event name=misses\nsample ip=1")
    (tmp_path / "profile.html").write_text("an earlier page")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in hotlens("html", *words, cwd=tmp_path, status=1).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
