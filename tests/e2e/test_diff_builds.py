"""diff across builds: matching functions and binaries, and --annotate."""
import os
import re
import shutil

import pytest
from diff_support import PERIOD, document, made_up, sampled, samples, symbols
from harness import DATA, build, hotlens, need, run

SOURCE = """\
static inline int twice(int x) { return x * 2 + (x >> 7); }
__attribute__((cold, noinline)) void rare(int x) { __asm__ volatile("" :: "r"(x)); }
static __attribute__((noinline)) int work(const int *data, int count, int step)
{
    int sum = 0;
    for (int i = 0; i < count; i += step) {
        sum += twice(data[i]);
        sum ^= sum >> 3;
        if (sum == 77)
            rare(i);
        sum = sum / (i | 1);
    }
    return sum;
}
int main(int argc, char **argv) { return work((const int *)argv, argc, 1); }
"""
EDITED = "/* Two more\n   lines. */\n" + SOURCE.replace(
    "        sum ^= sum >> 3;\n", "        sum *= 12345;\n        sum ^= sum >> 3;\n").replace(
    "sum / (i | 1)", "sum % (i | 3)")
PLAIN = ["-fno-ipa-cp", "-fno-ipa-sra", "-fno-reorder-blocks-and-partition"]


def compile_text(path, text, *flags, suffix=".c"):
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(suffix).write_text(text)
    return build(path.with_suffix(suffix), path, "-pie", "-fPIE", *flags)


def two(folder, old, old_counts, new, new_counts):
    return sampled(folder / "a", (old, old_counts)), sampled(folder / "b", (new, new_counts))


def test_clones_and_cold_parts_are_matched(tmp_path):
    plain = compile_text(tmp_path / "1/app", SOURCE, *PLAIN)
    cloned = compile_text(tmp_path / "2/app", SOURCE, "-O3")
    split = compile_text(tmp_path / "3/app", SOURCE, *PLAIN[:2])
    clone_counts = {r"work\.constprop\.\d": 80, r"work\.constprop\.\d\.cold": 15}
    files = two(tmp_path, plain, {"work": 100, "main": 1}, cloned, clone_counts)
    assert samples(*files) == {"work": [100, 95], "main": [1, 0]}
    for name in "work", "work.constprop.0":
        assert samples(*files, "-S", name) == {"work": [100, 95]}
    files = two(tmp_path, split, {"work": 100}, cloned, clone_counts)
    assert samples(*files) == {"work": [100, 80], "work.cold": [0, 15]}


def test_suffixes_hashes_and_process_ids_do_not_matter(tmp_path):
    old = {"a.isra.0": 1, "b.part.3": 2, "b": 3, "c.llvm.123": 4, "d.lto_priv.0": 5,
           "m::e::h0123456789abcdef": 6}
    new = {"a.isra.7": 1, "b": 5, "c.llvm.98765": 4, "d": 5, "m::e::hfedcba9876543210": 6}
    files = made_up(tmp_path / "a", old), made_up(tmp_path / "b", new, pid=2)
    assert samples("--symfs", tmp_path, *files) == \
        {"a": [1, 1], "b": [5, 5], "c": [4, 4], "d": [5, 5], "m::e": [6, 6]}


def test_rust_builds_with_other_hashes_are_matched(tmp_path, monkeypatch):
    monkeypatch.delenv("HOME")  # where rustup keeps its compilers
    (tmp_path / "sums.rs").write_text(
        "#[inline(never)] fn total(n: usize) -> usize { (0..n).map(|x| x * x % 7).sum() }\n"
        "fn main() { std::process::exit(total(std::env::args().count()) as i32) }\n")
    for name, scheme in ("one", []), ("two", []), ("three", ["-Csymbol-mangling-version=v0"]):
        run(need("rustc"), "-Copt-level=1", "-Cprefer-dynamic", "-Clink-arg=-Wl,--build-id",
            f"-Cmetadata={name}", *scheme, tmp_path / "sums.rs", "-o", tmp_path / name)
    monkeypatch.undo()
    files = [sampled(tmp_path / f"{name}.data", (tmp_path / name, {".*4sums5total.*": 9}))
             for name in ("one", "two", "three")]
    assert samples(*files) == {"sums::total": [9, 9, 9]}


def test_overloads_and_static_namesakes_stay_apart(tmp_path):
    text = ("int work(int x) { return x * 3; }\ndouble work(double x) { return x * 5; }\n"
            "int only(%s x) { return x + 1; }\nint main() {}\n")
    old, new = (compile_text(tmp_path / f"{kind}/app", text % kind, suffix=".cpp")
                for kind in ("int", "long"))
    files = two(tmp_path, old, {"_Z4worki": 1, "_Z4workd": 2, "_Z4onlyi": 3},
                new, {"_Z4workd": 5, "_Z4onlyl": 6})
    assert samples(*files) == {"work(int)": [1, 0], "work(double)": [2, 5], "only": [3, 6]}
    code = document("--annotate", "work(int)", *files)
    assert [version["symbols"] for version in code["versions"]] == [["_Z4worki"]] * 2
    assert (code["total"]["before"], code["total"]["after"]) == (PERIOD, 0)
    assert "means several functions" in hotlens("diff", "--annotate", "work", *files[::-1]).stderr

    helper = "static __attribute__((used)) int helper(int x) { return x * %d; }\n"
    (tmp_path / "second.c").write_text(helper % 7)
    app = compile_text(tmp_path / "first", helper % 9 + "int main() {}", tmp_path / "second.c")
    first, second = symbols(app)["helper"]
    assert samples(*two(tmp_path, app, {first: 1, second: 2}, app, {first: 3, second: 4})) == \
        {"helper (first.c)": [1, 3], "helper (second.c)": [2, 4]}


@pytest.mark.slow
def test_renamed_binaries_are_matched_but_not_neighbours(tmp_path):
    old = compile_text(tmp_path / "before", SOURCE, *PLAIN)
    new = compile_text(tmp_path / "after", EDITED, *PLAIN)
    files = two(tmp_path, old, {"work": 9}, new, {"work": 7, "main": 2})
    assert samples(*files, "-s", "dso", key="dso") == {"before": [9, 9]}
    assert samples(*files, "-d", "after") == {"work": [9, 7], "main": [0, 2]}
    assert "after is compared with before" in hotlens("diff", *files).stderr

    busy = shutil.copy(old, tmp_path / "busy"), {"main": 99}

    def is_matched(before, after, neighbours=(busy,)):
        files = [sampled(tmp_path / name, program, *neighbours)
                 for name, program in (("a", before), ("b", after))]
        return all(samples(*files, "-s", "dso", key="dso")[os.path.basename(before[0])])

    assert is_matched((old, {"work": 9}), (new, {"work": 7, "main": 2}))
    assert not is_matched((old, {"work": 9}), (new, {"work": 2, "main": 7}))
    assert is_matched((old, {"work": 9}), (new, {"main": 7}), neighbours=[])
    assert is_matched((old, {"work": 9}), (shutil.copy(old, tmp_path / "copy"), {"main": 7}))
    assert is_matched((shutil.copy(old, tmp_path / "lib.so.1"), {"work": 9}),
                      (shutil.copy(new, tmp_path / "lib.so.2"), {"main": 7}))
    assert not is_matched((old, {"work": 9}), (new, {"work": 7}), neighbours=[(new, {})])


def test_addresses_are_compared_only_within_one_build(tmp_path):
    old = compile_text(tmp_path / "1/app", SOURCE, *PLAIN)
    new = compile_text(tmp_path / "2/app", EDITED, *PLAIN)
    at = {app: {symbols(app)["work"][0]: 90, symbols(app)["main"][0]: 30} for app in (old, new)}
    run("strip", new)
    files = two(tmp_path, old, at[old], new, at[new])
    assert samples(*files) == {"[all code]": [120, 120]}
    assert "compared as a whole" in hotlens("diff", "--fail-above", "25", *files).stderr
    run("strip", old)
    assert samples(*two(tmp_path, old, at[old], new, at[new])) == {"[unnamed code]": [120, 120]}
    assert sorted(samples(*two(tmp_path, old, at[old], old, at[old])).values()) == \
        [[30, 30], [90, 90]]


def instructions(binary):
    """Of work and its cold part, by objdump: the mnemonic at each address."""
    parts = re.findall(r"<work[.\w]*>:\n(.*?)\n\n",
                       run("objdump", "-d", "--no-show-raw-insn", binary).stdout + "\n", re.S)
    return {int(address, 16): name
            for address, name in re.findall(r"^ +(\w+):\t(\w+)", "\n".join(parts), re.M)}


def division(binary):
    return next(address for address, name in instructions(binary).items() if "div" in name)


def line_pairs(code):
    def number(line):
        return line and line["position"] and line["position"]["line"]

    return {(number(row["old"]), number(row["new"])): row for row in code["lines"]}


@pytest.mark.parametrize("compiler, old_source", [
    ("gcc", "kept"), ("gcc", "edited"), ("gcc", "moved"), ("gcc", "gone"), ("clang", "edited"),
    ("gcc", "checked out"), ("clang", "checked out")])
def test_annotate_aligns_lines_that_moved(tmp_path, old_source, compiler):
    source, words = tmp_path / "app.c", []
    compiler = need(compiler, f"{compiler}-19")
    source.write_text(SOURCE)
    old = build(source, tmp_path / "old", "-pie", "-fPIE", compiler=compiler)
    os.utime(old, (1e9, 1e9) if old_source in ("edited", "checked out") else None)
    if old_source == "checked out":
        (tmp_path / "saved" / tmp_path.name).mkdir(parents=True)
        shutil.copy(source, tmp_path / "saved" / tmp_path.name)
        (tmp_path / "saved/app.c").write_text("a namesake in another folder\n" * 20)
        words = ["--old-prefix", tmp_path / "saved"]
    if old_source == "moved":
        (tmp_path / "saved").mkdir()
        shutil.copy2(source, tmp_path / "saved")
        words = ["--old-prefix", tmp_path / "saved", "--prefix-strip", len(tmp_path.parts) - 1]
    source = tmp_path / "next.c" if old_source == "kept" else source
    source.write_text(EDITED)
    new = build(source, tmp_path / "new", "-pie", "-fPIE", compiler=compiler)
    if old_source == "gone":
        source.unlink()
    words += ["--annotate", "work",
              *two(tmp_path, old, {division(old): 400}, new, {division(new): 100})]
    code = document(*words)
    pairs = line_pairs(code)
    assert {(6, 8), (None, 10), (8, 11), (9, 12), (11, 14)} <= set(pairs)
    row = pairs[11, 14]
    assert (row["before"], row["after"], row["verdict"]) == (400 * PERIOD, 100 * PERIOD, "firm")
    assert row["old"]["text"] == (None if old_source in ("edited", "gone")
                                  else SOURCE.splitlines()[10])
    assert any(pair["old"] and pair["new"] and pair["old"]["samples"] and pair["new"]["samples"]
               for pair in row["instructions"])
    for side, binary in ("old", old), ("new", new):
        listed = [int(pair[side]["address"], 16)
                  for row in code["lines"] for pair in row["instructions"] if pair[side]]
        wanted = {address for address, name in instructions(binary).items()
                  if name not in ("cs", "data16", "xchg") and "nop" not in name}
        assert len(listed) == len(set(listed)) and wanted <= set(listed)
    if old_source == "kept":
        assert re.search(r"-75.0ms +11.0ms +faster +100.0ms +11: sum = sum / \(i \| 1\); +\| +"
                         r"25.0ms +14: sum = sum %", hotlens("diff", *words).stdout)


def test_annotate_takes_several_runs_of_one_build(tmp_path):
    old = compile_text(tmp_path / "1/app", SOURCE)
    new = compile_text(tmp_path / "2/app", EDITED, "-g0")
    a, b, c, d = (sampled(tmp_path / name, (app, {division(app): count}))
                  for name, app, count in [("a", old, 10), ("b", old, 30), ("c", new, 5),
                                           ("d", new, 7)])
    code = document("--annotate", "work", a, b, "--vs", c, d)
    assert (code["total"]["before"], code["total"]["after"]) == (20 * PERIOD, 6 * PERIOD)
    assert sum(row["change"] for row in code["lines"]) == code["total"]["change"]
    assert len(document("--annotate", "work", a, b, "--percent-limit", "1")["lines"]) == 1
    assert "build with -g" in hotlens("diff", "--annotate", "work", a, c).stderr
    assert "different builds" in hotlens("diff", "--annotate", "work", a, c, "--vs", d,
                                         status=1).stderr


def test_annotate_shows_a_function_that_one_version_lacks(tmp_path):
    old = compile_text(tmp_path / "1/app", SOURCE)
    new = compile_text(tmp_path / "2/app", SOURCE.replace("work", "toil"))
    files = two(tmp_path, old, {division(old): 9}, new, {"main": 9})
    for words, side, mark in (files, "new", "<"), (files[::-1], "old", ">"):
        done = hotlens("diff", "--annotate", "work", *words)
        assert f"the {side} version has no function work" in done.stderr and mark in done.stdout


def test_annotate_compares_two_architectures(tmp_path):
    files = []
    for arch in "arm64", "riscv64":
        binary = shutil.copy(DATA / arch / "symfs/opt/shapes/shapes", tmp_path / arch)
        files.append(sampled(tmp_path / f"{arch}.data", (binary, {0: 1})))
    code = document("--annotate", "nested_loop", *files)
    pairs = [pair for pair in line_pairs(code) if all(pair)]
    assert len(pairs) > 3 and all(old == new for old, new in pairs)


def test_annotate_takes_the_name_of_either_build(tmp_path):
    plain = compile_text(tmp_path / "1/app", SOURCE, *PLAIN)
    cloned = compile_text(tmp_path / "2/app", SOURCE, "-O3")
    files = two(tmp_path, plain, {"work": 9}, cloned, {r"work\.constprop\.\d": 4})
    for name in "work", "work.constprop.0":
        for words, counts in (files, (9, 4)), (files[::-1], (4, 9)):
            total = document("--annotate", name, *words)["total"]
            assert (total["before"] / PERIOD, total["after"] / PERIOD) == counts
