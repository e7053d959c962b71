"""diff: its figures against perf's, its verdicts, and the gate."""
import random
import re
import shutil

import pytest
from diff_support import CLOCK, PERIOD, document, made_up, rows, sampled, samples, symbols
from harness import DATA, build, hotlens, make_recording, newest_perf, run
from toy import BASE, TIMED

FAULTS = f"event name=page-faults type=1 config=2 fields={TIMED}\n"


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def diff(*words, **options):
    return hotlens("diff", "--symfs", ".", *words, **options)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """No two rows tie in any column."""
    folder = tmp_path_factory.mktemp("three")
    names = "g0 g1 g2 g3 gone last fresh main".split()
    (folder / "app.c").write_text("".join(f"int {name}(void) {{ return {number}; }}\n"
                                          for number, name in enumerate(names)))
    app = build(folder / "app.c", folder / "app", "-pie", "-fPIE")
    g0, g1 = ((1 << 24) + symbols(app)[name][0] for name in ("g0", "g1"))
    for name, counts in [("a", dict(g0=500, g1=300, g2=170, g3=31, gone=12, last=5)),
                         ("b", dict(g0=90, g1=310, g2=200, g3=34, fresh=45)),
                         ("c", dict(g0=400, g1=100, g3=77, fresh=9, last=2))]:
        sampled(folder / name, (app, counts), events=CLOCK + FAULTS, more=(
            f"comm pid=1 tid=2 name=helper\n"
            f"sample tid=2 ip={g1} period=1000 count={counts['g0']} cpu=1 time=5000000000\n"
            f"sample tid=2 event=1 ip={g1} period=7 count={counts['g3']} cpu=1\n"
            f"sample tid=2 ip={g0} period=1000 count=50 time=6000000000\n"))
    return folder


@pytest.fixture
def three(here, recordings):
    for name in "abc":
        shutil.copy(recordings / name, here)


@pytest.mark.parametrize("words", [
    "a b", "a b -q", "a b -c delta -p -F", "a b -c ratio -p -F", "a b -c wdiff:2,3 -F",
    "a b -o 0 -S g0,g1,gone", "a b c -p -S g0,g1,g3,fresh", "a b c -o 2 -c delta -S g0,g1,g3",
    "a b -t , -p -F", "a b -t : -c ratio", "a b -t , -c wdiff:1,1", "a b -b -c ratio -p",
    "a b -s comm,symbol", "a b -s cpu", "a b -d app",
    "a b -C helper -F", "a b -S g1 -s comm,symbol",
    "a b -S g1,g2 --percentage relative -F", "a b --cpu 1 -F", "a b --tid 2 -F", "a b --pid 1",
    "a b --time 4,5.5:4,7 -F", "a b -s srcline", "a b -s pid",
])
def test_columns_and_order_are_perfs(three, words):
    words = words.split()
    theirs = run(newest_perf(), "diff", *words).stdout
    ours = hotlens("diff", "--no-intervals", *words).stdout
    assert theirs.strip()
    if "-b" in words:  # perf's baseline is then a share of the rows that are left
        theirs, ours = (re.sub(r"[ \d]{3}\.\d\d%", "", text) for text in (theirs, ours))
    if {"-S", "-C", "--tid", "--cpu", "--time"} & set(words):  # it leaves room for hidden rows
        theirs, ours = (re.sub(r"([ .])\1+", r"\1", text) for text in (theirs, ours))
    assert [line.rstrip() for line in ours.splitlines()] == \
        [line.rstrip() for line in theirs.splitlines()]


def test_a_faster_cold_part_does_not_make_its_function_look_slower(here):
    for side, flag, cold in ("old", "-O2", 700), ("new", "-O3", 160):
        binary = build(DATA / "pitfalls/switch.c", here / side, flag)
        for number, drift in enumerate([0, 6, -4]):
            counts = {"split": 140 + drift, "split.cold": cold - drift, "interp": 400 + drift}
            sampled(here / f"{side}{number}.data", (binary, counts))
    old, new = (sorted(here.glob(f"{side}?.data")) for side in ("old", "new"))
    found = {name: row["changes"][0] for name, row in rows(*old, "--vs", *new).items()}
    assert found["split"]["computed"] > 5, "the share, which perf shows, rises"
    assert found["split"]["verdict"] != "firm"
    assert found["split.cold"]["high"] < 0


def test_the_table_gives_the_absolute_change_first(here):
    made_up(here / "perf.data.old", {"split.cold": 700, "split": 140, "other": 40})
    made_up(here / "perf.data", {"split.cold": 160, "split": 150, "other": 80})
    done = diff()
    table = [line.split() for line in done.stdout.splitlines() if not line.startswith("#")]
    assert table == [
        "79.55% -38.52% 175.0ms -135.0ms 14.4ms -77.1% faster [JIT] [.] split.cold".split(),
        "4.55% +15.97% 10.0ms +10.0ms 5.41ms +100.0% slower [JIT] [.] other".split(),
        "15.91% +22.55% 35.0ms +2.50ms 8.37ms +7.1% ~ noise [JIT] [.] split".split()]
    assert "# Total CPU time: 220.0ms -> 97.5ms, -122.5ms +-17.5ms (-55.7%), faster" in done.stdout
    assert "one recording a side" in done.stderr
    assert diff("perf.data").stdout == done.stdout
    assert "Verdict" not in diff("-c", "delta").stdout + diff("-t", ",").stdout
    assert "-135000000" in diff("-t", ",", "--intervals").stdout
    assert "\033[32mfaster" in diff("--stdio-color", "always").stdout


def test_another_sampling_rate_is_no_change(here):
    made_up(here / "a", dict(f=400, g=100))
    made_up(here / "b", dict(f=4000, g=1000), period=PERIOD // 10)
    for row in rows("--symfs", ".", "a", "b").values():
        assert (row["changes"][0]["change"], row["changes"][0]["verdict"]) == (0, "noise")


def test_one_huge_period_among_small_ones_is_not_many_samples(here):
    made_up(here / "a", dict(f=500), period=10, events=FAULTS)
    made_up(here / "b", dict(f=500), period=10, events=FAULTS,
            more=f"sample ip={BASE} period=5000\n")
    change = rows("--symfs", ".", "a", "b")["f"]["changes"][0]
    assert (change["change"], change["verdict"]) == (5000, "noise")


def test_noise_between_runs_widens_the_interval(here):
    for name, count in dict(a0=1000, a1=1400, a2=700, b0=1300, b1=900, b2=1500).items():
        made_up(here / name, dict(f=count))
    assert "slower" in diff("a0", "b0").stdout
    done = diff("a0", "a1", "a2", "--vs", "-p", "b0", "b1", "b2")
    assert "slower" not in done.stdout and "~ noise" in done.stdout and not done.stderr
    assert "[0] a0 a1 a2 (Baseline)" in done.stdout
    done = diff("a0", "a1", "a2", "--vs", "b0")
    assert "~ noise" in done.stdout and "one side has only one recording" in done.stderr
    assert samples("--symfs", ".", "a0", "a1", "--vs", "b0", "--vs", "b1", "b2") == \
        {"f": [2400, 1300, 2400]}


def test_chance_findings_among_many_rows_are_marked(here):
    chance = random.Random(1)
    for name in "ab":
        made_up(here / name, {f"g{i}": round(chance.gauss(100, 10)) for i in range(300)})
    verdicts = [row["changes"][0]["verdict"] for row in rows("--symfs", ".", "a", "b").values()]
    assert 5 <= verdicts.count("doubtful") <= 25 and "firm" not in verdicts


def five_a_side(folder, seed, spread, slower=1.0, machine=None, rest=1.0):
    """Each run has a speed of its own, as has each function in it; then it is sampled.

    In the new runs g0 costs `slower` times as much, and the other functions `rest` times.
    """
    chance = random.Random(seed)
    costs = {f"g{i}": 1600 / (i + 1) for i in range(40)}
    words = []
    for number in range(10):
        speed = chance.uniform(1, machine) if machine else chance.gauss(1, spread)
        means = {name: cost * speed * chance.gauss(1, spread) for name, cost in costs.items()}
        if number >= 5:
            means = {name: means[name] * (slower if name == "g0" else rest) for name in means}
        counts = {name: round(chance.gauss(mean, mean ** 0.5)) for name, mean in means.items()}
        words.append(made_up(folder / f"run{number}", counts))
    return ["--fail-above", "5", *words[:5], "--vs", *words[5:]]


@pytest.mark.slow
def test_functions_that_each_vary_raise_no_false_alarm(here):
    statuses = [diff(*five_a_side(here, seed, 0.1), status=None).returncode for seed in range(20)]
    assert statuses.count(2) <= 1 and statuses.count(0) >= 14


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0.01, 0.1])
@pytest.mark.parametrize("g0", [1.0, 0.3], ids=["unchanged", "the hottest is faster"])
def test_calibration_raises_no_false_alarm(here, spread, g0):
    statuses = [diff("--calibrate", *five_a_side(here, seed, spread, g0, machine=1.5),
                     status=None).returncode for seed in range(20)]
    assert statuses.count(0) >= 19


def test_calibration_finds_what_the_machines_speed_hides(here):
    found = 0
    for seed in range(10):
        words = five_a_side(here, seed, 0.01, slower=1.2, machine=1.5)
        plain = diff(*words[2:])
        if "--calibrate takes it out" not in plain.stderr:
            continue
        found += 1
        table = document("--symfs", ".", "--calibrate", *words, status=2)["tables"][0]
        changes = {row["keys"]["symbol"]: row["changes"][0] for row in table["rows"]}
        assert table["calibrated"] and 14 < changes["g0"]["change_percent"] < 26
        assert [name for name in changes if changes[name]["gate"] == "failed"] == ["g0"]
        assert sum(change["after"] for change in changes.values()) == pytest.approx(
            table["total"]["changes"][0]["after"])
    assert found >= 7


def test_filters_and_keys_do_not_change_the_calibration(here):
    words = ["--calibrate", *five_a_side(here, 0, 0.01, slower=1.2, machine=1.5)[2:]]
    whole = diff(*words)
    assert "scaled to one speed" in whole.stdout and "taken for the machine" in whole.stderr
    for more in ["-S", "g0"], ["-s", "dso"], ["-s", "comm"]:
        assert diff(*words, *more).stderr == whole.stderr
    narrowed, full = (rows("--symfs", ".", *words, *more)["g0"] for more in (["-S", "g0"], []))
    assert narrowed["sides"] == full["sides"]


@pytest.mark.slow
@pytest.mark.parametrize("g0, rest", [(1.5, 1.5), (1, 1.4), (1, 0.7)])
def test_calibration_overturns_no_verdict_on_most_functions(here, g0, rest):
    firm = 0
    for seed in range(8):
        words = five_a_side(here, seed, 0.01, slower=g0, machine=1.5, rest=rest)[2:]
        others = ",".join(f"g{i}" for i in range(1, 40))
        total = document("--symfs", ".", "-S", others, *words)["tables"][0]["total"]
        if total["changes"][0]["p_value"] < 0.04:
            firm += 1
            done = diff("--calibrate", *words)
            assert "not calibrated: most functions changed" in done.stderr
            assert done.stdout == diff(*words).stdout
    assert firm >= 5


@pytest.mark.parametrize("costs", [[10000] + [60] * 4, [10000] * 2 + [60] * 9])
def test_calibration_loses_nothing_on_a_steady_machine(here, costs):
    chance = random.Random(len(costs))
    for _ in range(8):
        runs = [made_up(here / f"run{number}", {
            f"g{i}": round(chance.gauss(cost * (1.1 if number >= 5 and not i else 1), cost ** 0.5))
            for i, cost in enumerate(costs)}) for number in range(10)]
        assert "not calibrated" in diff("--calibrate", "--fail-above", 5, *runs[:5], "--vs",
                                        *runs[5:], status=2).stderr


def test_calibration_says_when_it_cannot_be_done(here):
    words = five_a_side(here, 0, 0.3)[2:]
    assert "too many functions changed" in diff("--calibrate", *words).stderr
    assert "3 or more runs" in diff("--calibrate", "run0", "run1", status=1).stderr
    assert "cannot be used with" in diff("--calibrate", "--annotate", "g0", *words, status=1).stderr
    made_up(here / "run0", {"g0": 100, "g1": 100})
    assert "too few functions" in diff("--calibrate", *words).stderr
    for number in range(10):
        made_up(here / f"run{number}", {f"g{i}": 200 + 30 * (number % 5) for i in range(5)},
                events=FAULTS)
    assert "it counts events" in diff("--calibrate", *words).stderr
    assert "calibrate" not in diff(*words).stderr


@pytest.mark.parametrize("form", ["", "pipe", "zstd", "pipe zstd"])
def test_a_run_that_is_cut_short_cannot_pass_the_gate(here, form):
    made_up(here / "old", {"g0": 1000})
    make_recording(here / "whole", f"{CLOCK}mmap pid=1 start={BASE} size=4096 path=//anon\n" +
                   "".join(f"sample pid=1 ip={BASE} period={PERIOD} time={i * i}\n" +
                           "round\n" * (i % 100 == 0) for i in range(2000)), *form.split())
    assert "not a whole run" not in diff("--fail-above", 5, "old", "whole", status=2).stderr
    whole = (here / "whole").read_bytes()
    (here / "cut").write_bytes(whole[:len(whole) // 2 | 1])
    for words in ["old", "cut"], ["cut", "old"], ["old", "--vs", "whole", "cut"]:
        assert "cut is not a whole run" in diff("--fail-above", 5, *words, status=1).stderr
    assert "its costs are too low" in diff("old", "cut").stderr


def test_what_the_gate_judges(here):
    many = {f"g{i}": 100 for i in range(200)}
    made_up(here / "old", many)
    made_up(here / "faster", {**many, "g0": 0})
    made_up(here / "small", {**many, "fresh": 100})
    made_up(here / "large", {**many, "fresh": 400})
    made_up(here / "spread", {name: 112 for name in many})
    made_up(here / "doubled", {name: 200 for name in many})
    made_up(here / "close", {name: 106 for name in many})

    def gate(new, *words, status):
        return diff("--fail-above", "5%", "old", new, *words, status=status).stderr

    assert "warning: with one recording a side" in gate("faster", status=0)
    gate("small", status=0)
    assert "fresh" in gate("small", "--percent-limit", "0.1", status=2)
    assert "fresh" in gate("large", status=2)
    gate("large", "-S", "g1,g2", status=0)
    assert "one run a side cannot tell" in gate("spread", status=1)
    assert "more than 5%: the total" in gate("doubled", status=2)
    assert "not surely so" in gate("close", status=0)
    assert "nothing can be judged" in gate("large", "-S", "typo", status=1)
    assert document("--symfs", ".", "--fail-above", "5", "old", "large", status=2)["gate"] == \
        {"limit_percent": 5, "judged": 2, "failed": 1, "undecided": 0}


def test_events_are_paired_by_what_they_count(here):
    made_up(here / "a", dict(f=10), events=CLOCK + FAULTS, more=f"sample event=1 ip={BASE}\n")
    made_up(here / "b", dict(f=20), events=CLOCK.replace("clock", "clock:u flags=32"))
    made_up(here / "c", dict(f=30), period=1, events=FAULTS + CLOCK,
            more=f"sample event=1 ip={BASE} count=4\n")
    made_up(here / "d", dict(f=30), events=FAULTS)
    said = diff("a", "b").stderr
    assert "page-faults is left out, since b lacks it" in said and "cover the kernel" in said
    assert samples("--symfs", ".", "a", "c") == {"f": [10, 4]}
    assert samples("--symfs", ".", "a", "c", "-e", "page-faults") == {"f": [1, 30]}
    assert "no event in common" in diff("b", "d", status=1).stderr
    assert "has no event 'cycles'" in diff("a", "c", "-e", "cycles", status=1).stderr


def test_too_many_recordings_or_events_are_refused(here):
    assert "at most 1000 recordings" in diff(*["a"] * 1001, status=1).stderr
    make_recording(here / "a", CLOCK * 4097)
    assert "at most 4096 can be compared" in diff("a", "a", status=1).stderr


def test_the_configuration_gives_defaults(three, here):
    (here / "config").write_text("[diff]\ncompute = ratio\norder = 0\n")
    text = hotlens("diff", "a", "b", env={"PERF_CONFIG": str(here / "config")}).stdout
    assert "Ratio" in text and "Verdict" in text
    assert re.findall(r"\[\.\] (\w+)", text)[:4] == ["g0", "g1", "g2", "g3"]


def test_names_stay_text_and_threads_change_nothing(here):
    made_up(here / "a", {"\033[2Jx,y": 30, **{f"g{i}": 9 for i in range(50)}}, events=FAULTS)
    made_up(here / "b", {"\033[2Jx,y": 300, **{f"g{i}": 8 for i in range(60)}}, events=FAULTS)
    done = diff("a", "b", "-t", ",", "--fail-above", "1", status=2)
    assert "\\x1b[2Jx.y" in done.stdout and "\033" not in done.stdout + done.stderr
    assert len({diff("a", "b", "--json", "--jobs", jobs).stdout for jobs in (1, 2, 7)}) == 1


@pytest.mark.parametrize("words, status, message", [
    ("", 1, "perf.data.old: No such file"),
    ("a", 1, "only one recording is named, so diff takes perf.data.old"),
    ("a b --annotate g0 --old-prefix typo", 1, "--old-prefix: typo: No such file"),
    ("a b --vs b c", 0, "b is on two sides of --vs"),
    ("a empty", 1, "empty has no samples"),
    ("a b --vs", 1, "--vs needs recordings"),
    ("--vs a b", 1, "--vs needs recordings"),
    ("a ./a --vs b", 1, "./a is given twice"),
    ("- -", 1, "- is given twice"),
    ("a b -o 2", 1, "--order: the last side is number 1"),
    ("a b -s overhead", 1, "'overhead' is not a key"),
    ("a b -s ,", 1, "the list is empty"),
    ("a b -t .", 1, "--field-separator"),
    ("a b --time 1,2:3,4:5,6", 1, "3 spans are given for 2"),
    ("a b --json -F", 1, "--formula cannot be used"),
    ("a b --json --stdio-color always", 1, "--stdio-color cannot be used"),
    ("a b --prefix x", 1, "--prefix needs --annotate"),
    ("a b --annotate g0 --fail-above 5", 1, "--fail-above cannot be used with --annotate"),
    ("a b --annotate g0 --percentage relative", 1, "--percentage cannot be used with --annotate"),
    ("a b c --annotate g0", 1, "two versions"),
    ("a b --annotate frish", 1, "did you mean 'fresh'"),
    ("a b -c wdiff", 129, "two whole weights"),
    ("a b -c wdiff:1,0", 129, "two whole weights"),
    ("a b -c sum", 129, "'sum' is not delta"),
    ("a b -c cycles", 129, "cycles is not supported"),
    ("a b --stream", 129, "--stream: not supported"),
    ("a b --fail-above=-1", 129, "not a percentage"),
    ("a b --fail-above nan", 129, "not a percentage"),
])
def test_mistakes_are_named(three, here, words, status, message):
    make_recording(here / "empty", CLOCK)
    assert message in hotlens("diff", *words.split(), status=status).stderr
