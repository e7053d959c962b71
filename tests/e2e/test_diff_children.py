"""diff --children, and functions whose template arguments changed."""
import random
import re
from collections import Counter

import pytest
from diff_support import document, made_up, sampled, samples, symbols
from harness import build, hotlens, make_recording
from toy import BASE, CHAINED, NAMES, USER, sample, toy

STACKED = f"event name=cpu-clock type=1 config=0 fields={CHAINED}\n"


def stacked(folder, name, counts):
    """A recording with so many samples for each stack, which is innermost first."""
    toy(folder, "".join(sample(*stack, count=count, period=1000)
                        for stack, count in counts.items()), events=STACKED)
    return (folder / "perf.data").rename(folder / name)


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_counts_once_for_each_function_of_its_stack(tmp_path, seed):
    """Every two names are copies of one function, and stacks are recursive."""
    chance = random.Random(seed)
    sides = [Counter(tuple(chance.choices(NAMES, k=chance.randint(1, 7))) for _ in range(200))
             for _ in range(2)]
    words = [*(stacked(tmp_path, f"{side}.data", counts) for side, counts in enumerate(sides)),
             "--symfs", tmp_path, "--children"]
    (tmp_path / "tmp/perf-1.map").write_text("".join(
        f"{BASE + 0x100 * place:x} 100 g{place // 2}.isra.{place}\n" for place in range(12)))

    def under(*wanted):
        return [sum(count for stack, count in side.items()
                    if {NAMES.index(name) // 2 for name in stack} & set(wanted)) for side in sides]

    assert samples(*words) == {f"g{number}": under(number) for number in range(6)}
    assert samples(*words, "-s", "comm", key="comm") == {"toy": [200, 200]}
    assert list(samples(*words, "-s", "dso", key="dso").values()) == [[200, 200]]
    total = document(*words, "-S", "g1,g4")["tables"][0]["total"]
    assert [side["runs"][0]["samples"] for side in total["sides"]] == under(1, 4)


def test_the_gate_judges_the_figure_that_is_shown(tmp_path):
    def gate(new, *words):
        old = {("f1", "f0"): 3000, ("f3", "f1", "f0"): 1000, ("f3", "f2", "f0"): 4000}
        runs = [[stacked(tmp_path, f"{side}{run}", {stack: count + run
                                                    for stack, count in counts.items()})
                 for run in range(3)] for side, counts in (("old", old), ("new", new))]
        result = hotlens("diff", "--fail-above", 10, "--symfs", tmp_path, *words, *runs[0], "--vs",
                         *runs[1], status=None)
        return result.returncode, re.findall(r"a regression .* \[\.\] (\w+)", result.stderr)

    moved = {("f1", "f0"): 3000, ("f3", "f1", "f0"): 3000, ("f3", "f2", "f0"): 2000}
    assert gate(moved) == (0, []) and gate(moved, "--children") == (2, ["f1"])
    absorbed = {("f1", "f0"): 4000, ("f3", "f2", "f0"): 4000}
    assert gate(absorbed) == (2, ["f1"]) and gate(absorbed, "--children") == (0, [])


def test_own_code_takes_what_the_rest_costs_under_it(tmp_path):
    words = [stacked(tmp_path, "old", {("f5", "f1", "f6", "f0"): 7, ("f0",): 1, ("f6",): 2}),
             stacked(tmp_path, "new", {("f1", "f0"): 3, ("f5", "f0"): 4}),
             "--symfs", tmp_path, "--own-code=^f[01]$"]
    assert samples(*words) == {"f1": [7, 3], "f0": [1, 4], "f6": [2, 0]}
    assert samples(*words, "--children") == {"f1": [7, 3], "f0": [8, 7], "f6": [2, 0]}


def test_a_warning_names_its_recording_unless_it_is_about_all(tmp_path):
    def warning(*names):
        said = hotlens("diff", *names, cwd=tmp_path).stderr
        return re.search(r"warning: (.*)not found, so shown without names: /gone", said)[1]

    for name in "abcde":
        lost = "mmap pid=1 start=4096 size=4096 path=/gone\nsample ip=4097\n" * (name > "b")
        made_up(tmp_path / name, {}, more=lost + "sample ip=1\n")
    assert warning("a", "c") == "c: " and warning("c", "a") == "c: "
    assert warning("a", "b", "--vs", "c", "d", "e") == "c and 2 more: " and warning("c", "d") == ""


def test_cut_stacks_are_told_of_each_merged_recording(tmp_path):
    fields = CHAINED | 0x3000  # with registers and a copy of the stack
    for name, count in ("a", 30), ("b", 40):
        make_recording(tmp_path / name, f"arch value=x86_64\nevent fields={fields} "
                       f"regs_user={0b111 << 6}\nsample ip=9 regs=64,64,9 stack=0 count={count}\n")
    said = hotlens("report", "-v", "--stdio", "-i", "a", "-i", "b", cwd=tmp_path).stderr
    assert re.findall(r" (\w): [\d.]+% of \w+ \((\d+) of", said) == [("a", "30"), ("b", "40")]


def test_a_function_keeps_its_row_when_it_is_inlined(tmp_path):
    (tmp_path / "app.c").write_text(
        "volatile int s; static inline __attribute__((HOW)) void work(void) { s = 1; s = 2; }\n"
        "int main(void) { work(); }\n")
    for side, how in ("old", "noipa"), ("new", "always_inline"):
        app = build(tmp_path / "app.c", tmp_path / f"{side}-app", "-pie", "-fPIE", f"-DHOW={how}",
                    "-fcf-protection=none")
        at = {name: (1 << 24) + places[0] for name, places in symbols(app).items()}
        chain = [at["work"], at["main"] + 1] if side == "old" else [at["main"]]
        sampled(tmp_path / side, (app, {}), events=STACKED,
                more=f"sample ip={chain[0]} chain={USER},{','.join(map(str, chain))} count=50\n")
    words = ["--children", tmp_path / "old", tmp_path / "new"]
    assert samples(*words) == {"main": [50, 50], "work": [50, 50]}
    assert samples(*words[1:], "--own-code") == {"work": [50, 50]}
    assert samples(*words, "-S", "work") == {"work": [50, 50]}
    assert samples(*words, "--no-inline") == {"main": [50, 50], "work": [50, 0]}


@pytest.mark.parametrize("words, message", [
    ([], "new has no call stacks"), (["-s", "srcline"], "not by srcline"),
    (["--annotate", "f0"], "--children cannot be used with --annotate")])
def test_what_children_cannot_do_is_refused(tmp_path, words, message):
    old, new = stacked(tmp_path, "old", {("f0",): 1}), made_up(tmp_path / "new", {"f0": 1})
    assert message in hotlens("diff", "--children", old, new, *words, status=1).stderr


@pytest.mark.parametrize("old, new, joined", [
    ("my_operator<int>::run", "my_operator<long>::run", "my_operator<…>::run"),
    ("lexer<std::map<int, a<b> >, int>::get", "lexer<long>::get", "lexer<…>::get"),
    ("a<int>::operator<< <char>", "a<long>::operator<< <int>", "a<…>::operator<< <…>"),
    ("a<int>::operator->", "a<((1)>(2))>::operator->", "a<…>::operator->"),
    ("app::sum::<u32>", "app::sum::<fn(u8) -> u64>", "app::sum::<…>"),
    ("<app::Grid<u8> as app::Step>::run", "<app::Grid<u16> as app::Step>::run",
     "<app::Grid<…> as app::Step>::run"),
    ("main.Sum[go.shape.int]", "main.Sum[go.shape.[]uint8]", "main.Sum[…]"),
    ("<app::A as app::Step>::run", "<app::B as app::Step>::run", None),
    ("app::<impl app::A>::run", "app::<impl app::B>::run", None),
    ("py::<module>:a.py", "py::<lambda>:a.py", None),
    ("a<int>::operator<", "a<int>::operator<=", None),
    ("a<int>::get", "a<int>::put", None), ("a<int", "a<long", None)])
def test_instances_of_one_template_are_one_function(tmp_path, old, new, joined):
    found = samples(made_up(tmp_path / "old", {old: 8}), made_up(tmp_path / "new", {new: 4}),
                    "--symfs", tmp_path)
    assert found == ({joined: [8, 4]} if joined else {old: [8, 0], new: [0, 4]})


def test_instances_that_last_or_are_only_new_keep_their_rows(tmp_path):
    old = made_up(tmp_path / "old", {"f<char>": 1, "f<int>": 2, "g<int>": 3})
    new = made_up(tmp_path / "new", {"f<char>": 4, "f<long>": 5, "g<int>": 6, "g<a>": 7, "g<b>": 8})
    assert samples(old, new, "--symfs", tmp_path) == {
        "f<char>": [1, 4], "f<…>": [2, 5], "g<int>": [3, 6], "g<a>": [0, 7], "g<b>": [0, 8]}
    assert samples(old, new, "--symfs", tmp_path, "-S", "f<long>") == {"f<…>": [2, 5]}


def test_annotate_pairs_the_instance_that_changed(tmp_path):
    (tmp_path / "app.cpp").write_text(
        "template <class A> struct box { __attribute__((noipa)) A get(A a) { return a * a; } };\n"
        "int main(int n) { return box<char>().get(n) + box<T>().get(n); }\n")
    for side, kind in ("old", "int"), ("new", "long"):
        app = build(tmp_path / "app.cpp", tmp_path / f"{side}-app", "-pie", "-fPIE", f"-DT={kind}",
                    "-w", "-fpermissive")
        sampled(tmp_path / side, (app, {"_ZN3boxIc.*": 90, f"_ZN3boxI{kind[0]}.*": 10}))
    for typed in "box<int>::get", "box<long>::get":
        versions = document("--annotate", typed, tmp_path / "old", tmp_path / "new")["versions"]
        assert [one["symbols"] for one in versions] == [["_ZN3boxIiE3getEi"], ["_ZN3boxIlE3getEl"]]
