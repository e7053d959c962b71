"""--json: it fits its schema, and has the numbers of the text and of the known truth."""
import json
import random
import re
from collections import Counter

import pytest

from documents import document, original_bytes
from harness import DATA, ROOT, build, corpus, hotlens, make_recording, shapes
from test_annotate import BASE, addresses, place
from test_explain import BRANCHES, CHAINS, USER, assemble
from toy import CHAINED, NAMES, cells, sample, toy

MEMORY = ["-i", DATA / "mem-group/perf.data", "--symfs", DATA / "mem-group/symfs"]
HOSTILE = [b"[ET 0] 12 x", b"a;b \"c\" 'd' <e>", b"\xe9\xff\\x41\x1b[2J\n", b"</script><!--"]


def near(text):
    """Equal to a figure as far as the text has decimals."""
    text = text.rstrip("%")
    return pytest.approx(float(text), abs=0.5001 * 10 ** -len(text.partition(".")[2]))


def rows(found):
    return [row for table in found["tables"] for row in table["rows"]]


@pytest.fixture(scope="module")
def tangle(tmp_path_factory):
    chance = random.Random(1)
    stacks = [(chance.choices(NAMES[:5], k=chance.randint(1, 6)), chance.randint(1, 1000))
              for _ in range(120)]
    lines = "".join(sample(*reversed(stack), period=period) for stack, period in stacks)
    return stacks, toy(tmp_path_factory.mktemp("tangle"), lines,
                       events=f"event fields={CHAINED}\n")


@pytest.mark.parametrize("arch", ["arm64", "s390x"])
@pytest.mark.parametrize("more", [[], ["--percent-limit", "5"], ["-S", "nested_loop,main"]])
def test_rows_are_those_of_the_text(arch, more):
    words = ["report", *shapes(arch), "-F", "overhead,sample,period,comm,dso,sym", *more]
    text = cells(hotlens(*words, "-t", "|").stdout)
    found = rows(document(*words))
    assert len(found) == len(text) > 0
    for row, (percent, samples, period, comm, dso, symbol) in zip(found, text):
        function = row["keys"]["symbol"]
        assert row["values"] == [{"percent": near(percent), "samples": int(samples),
                                  "period": int(period)}]
        assert (row["keys"]["comm"], row["keys"]["dso"]) == (comm, dso)
        assert symbol.endswith(function["name"] or function["address"][2:])


@pytest.mark.parametrize("order", ["caller", "callee"])
def test_call_graphs_hold_the_true_stacks(tangle, order):
    stacks, words = tangle
    expected, found = Counter(), Counter()
    for stack, period in stacks:
        path = stack if order == "caller" else stack[::-1]
        for name in set(stack):
            expected[name, *path[0 if name == stack[-1] else path.index(name):]] += period
    report = document("report", "-s", "sym", "-g", f"graph,0,{order}", *words)
    for row in rows(report):
        name, paths = row["keys"]["symbol"]["name"], []
        assert row["values"][0]["children_period"] == sum(p for s, p in stacks if name in s)
        for node in row["call_graph"]:
            before = [] if node["parent"] is None else paths[node["parent"]]
            paths.append(before + [frame["name"] for frame in node["frames"]])
            found[name, *paths[-1]] += node["self"]["period"]
    assert +found == expected and report["call_order"] == order


@pytest.mark.parametrize("graph", ["graph,0.5", "graph,0,2", "fractal,10", "fractal,3,callee"])
@pytest.mark.parametrize("children", ["--children", "--no-children"])
def test_call_graphs_have_the_shares_of_the_text(tangle, graph, children):
    words = ["report", "-s", "sym", "-g", graph, children, *tangle[1]]
    text = re.findall(r"--([\d.]+)%--(f\d+)", hotlens(*words).stdout)
    found = []
    for row in rows(document(*words, validate=False)):
        nodes, values = row["call_graph"], row["values"][0]
        has_trunk = nodes and nodes[0]["period"] == values.get("children_period", values["period"])
        found += [(node.get("fractal_percent", node["percent"]), node["frames"][0]["name"])
                  for node in nodes[1 if has_trunk else 0:]]
    assert found == [(near(percent), name) for percent, name in text] and len(found) > 10


def test_a_deep_stack_does_not_nest(tmp_path):
    lines = "".join(sample("f1", *["f0"] * depth) for depth in range(1, 1100))
    report = document("report", "--max-stack", "2000", "--no-children", "-g", "graph,0,caller",
                      *toy(tmp_path, lines, events=f"event fields={CHAINED}\n"), validate=False)
    assert len(rows(report)[0]["call_graph"]) > 2000


def test_a_hierarchy_adds_up():
    for row in rows(document("report", "-H", "-s", "dso,sym", *shapes("arm64"))):
        assert list(row["keys"]) == ["dso"] and list(row["rows"][0]["keys"]) == ["symbol"]
        assert row["values"][0]["period"] == sum(r["values"][0]["period"] for r in row["rows"])


def test_every_key_and_measure_is_in_the_schema(tmp_path):
    script = f"""arch value=x86_64
        event name=memory fields={0x10000 | 0x8000 | 0x4000 | 0x9af} branch_type=8 flags={1 << 26}
        sample ip=0xffffffffffffff01 addr=8 weight=5 data_src=0x142 chain=1,2 branches=1,2,0x32
        """
    words = ["report", "-i", make_recording(tmp_path / "perf.data", script)]
    names = hotlens(*words, "-s", "nonsense", status=1).stderr.split("The keys are:")[1].split()
    assert len(names) > 60
    seen = set()
    # Only a recording of waits has the key "wait".
    for name in set(names) - {"ipc_null", "wait"}:
        mode = "--mem-mode"
        if "key of branches" in hotlens(*words, mode, "-s", name, status=None).stderr:
            mode = "-b"
        for option in "-s", "-F":
            row, = rows(document(*words, mode, option, name))
            seen |= {*row["keys"], *row["values"][0]}
    assert {"symbol_daddr", "cache_percent", "mispredict", "latency_percent"} <= seen
    row, = rows(document(*words, "--no-branch-stack", "--no-children", "-s", "addr"))
    assert row["keys"] == {"addr": "0xffffffffffffff01"}
    assert "branches" in str(document(*words, "--branch-history"))


def test_any_name_comes_back_whole(tmp_path):
    def quoted(name):
        return "".join(f"%{byte:02x}" for byte in name)
    lines = "".join(f"comm pid=1 tid={9 + i} name={quoted(name)}\n" + sample("f0", tid=9 + i)
                    for i, name in enumerate(HOSTILE))
    words = toy(tmp_path, lines, events=f"event fields={CHAINED} name={quoted(HOSTILE[2])}\n")
    function = b"</script><img src=x onerror=\"alert('\xe9')\">"
    (tmp_path / "tmp/perf-1.map").write_bytes(b"10000 100 " + function + b"\n")
    report = document("report", "-s", "comm,tid,sym", *words)
    assert original_bytes(report["tables"][0]["events"][0]["name"]) == HOSTILE[2]
    assert {original_bytes(row["keys"]["comm"]) for row in rows(report)} == set(HOSTILE)
    for row in rows(report):
        assert original_bytes(row["keys"]["tid"]["comm"]) == HOSTILE[row["keys"]["tid"]["id"] - 9]
        assert original_bytes(row["keys"]["symbol"]["name"]) == function
        assert original_bytes(row["call_graph"][0]["frames"][0]["name"]) == function


def test_damage_and_emptiness_are_in_the_document(tmp_path):
    words = toy(tmp_path, sample("f1", count=50), "pipe")
    empty = document("report", "--comms", "other", *words)
    assert not rows(empty) and "no sample is left" in empty["warnings"][0]["message"]
    content = words[1].read_bytes()
    words[1].write_bytes(content + bytes(64))
    cut = document("report", *words, status=1)
    assert rows(cut)[0]["values"][0]["samples"] == 50
    assert [warning["severity"] for warning in cut["warnings"]] == ["damage"]
    assert "without names" in str(document("report", "-i", DATA / "s390x/flat.data")["warnings"])


@pytest.mark.parametrize("words", [
    "report -t,", "report -w9", "report --header", "report --stats", "report --tasks", "report -D",
    "report --stdio-color", "report --tui", "annotate --stdio2", "annotate --tui", "mem report -D",
    "c2c report -N", "c2c report --tui"])
def test_options_for_text_are_refused(words):
    done = hotlens(*words.split(), "--json", *MEMORY, status=1)
    assert "cannot be used with" in done.stderr and not done.stdout


@pytest.mark.parametrize("words", [
    ["report", "-s", "dso,sym,srcline,symoff", *shapes("arm64")], ["annotate", *shapes("s390x")],
    ["mem", "report", *MEMORY], ["c2c", "report", "--show-all", *MEMORY]], ids=lambda w: w[0])
def test_threads_do_not_change_the_bytes(words):
    assert len({hotlens(*words, "--json", "--jobs", jobs).stdout for jobs in (1, 2, 7)}) == 1


@pytest.mark.parametrize("arch, kind", [("arm64", "local-period"), ("s390x", "global-hits"),
                                        ("riscv64", "local-hits")])
def test_instructions_are_those_of_the_text(arch, kind):
    words = ["annotate", *shapes(arch), "--percent-type", kind, "nested_loop"]
    function, = document(*words)["functions"]
    code = function["instructions"]
    text = re.findall(r"^ +([\d.]+) +: +([0-9a-f]+): +(\S+)", hotlens(*words, "--stdio").stdout,
                      re.M)
    assert [(one["cost"][0]["percent"], one["address"], one["mnemonic"]) for one in code] == [
        (near(percent), "0x" + address, mnemonic) for percent, address, mnemonic in text]
    assert sum(len(one["bytes"]) for one in code) == 2 * function["size"]
    assert sum(one["cost"][0]["samples"] for one in code) == function["events"][0]["samples"] > 0

    text = hotlens(*words, "--loops").stdout
    signs = {"up": "↑", "down": "↓", "out": "→", "return": "←", None: ""}
    assert "".join(signs[one["arrow"]] for one in code) == "".join(re.findall("[↑↓→←]", text))
    for one in code:
        if one["arrow"] in ("up", "down"):
            assert code[one["target"]["instruction"]]["address"] == one["target"]["address"]
    loops = re.findall(r"^ +([\d.]+) +[\d. ]+ loop (\w+)-(\w+)", text, re.M)
    labels = [one["label"] for one in code]
    found = {(labels[loop["first"]], labels[loop["last"]]): loop["total"][0]["percent"]
             for loop in function["loops"] if loop["total"][0]["samples"]}
    assert found == {(first, last): near(total) for total, first, last in loops} != {}


def test_inlines_and_source_lines():
    words = ["annotate", *shapes("arm64"), "--prefix", ROOT / "examples", "inlined"]
    function, = document(*words)["functions"]
    assert len(function["inlines"]) > 1
    for index, node in enumerate(function["inlines"]):
        assert node["self"][0]["samples"] == sum(
            one["cost"][0]["samples"] for one in function["instructions"] if one["inline"] == index)
    source = (ROOT / "examples/shapes.c").read_text().splitlines()
    lines = function["sources"][0]["lines"]
    assert [line["text"] for line in lines] == [source[line["line"] - 1] for line in lines] != []
    function, = document(*words, "--no-source")["functions"]
    assert {line["text"] for line in function["sources"][0]["lines"]} == {None}


def test_a_binary_alone_with_cases_and_a_cold_part(tmp_path):
    binary = build(DATA / "pitfalls/switch.c", tmp_path / "switch")
    found = document("annotate", "--binary", binary, "interp")
    assert not found["recordings"] and not found["functions"][0]["events"]
    assert sum("cases" in one for one in found["functions"][0]["instructions"]) > 3
    function, = document("annotate", "--binary", binary, "split")["functions"]
    assert function["cold"]["name"] == "split.cold"
    assert function["instructions"][-1]["label"].startswith("cold+")


def test_branches_blocks_and_calls(tmp_path):
    binary = assemble(tmp_path, "1: inc %eax; jz 1b; call f; jmp 1b")
    f, = addresses(binary, "f")
    words = place(binary, [
        (f, f"count={count} branches={BASE + f + 2},{BASE + f},{flags},1,{BASE + f},0")
        for flags, count in ((2 | 2 << 4, 2), (1 | 8 << 4, 1))], BRANCHES)
    jump = document("annotate", *words, "--branches", "f")["functions"][0]["instructions"][1]
    assert jump["branches"] == {"passes": 3, "exits": 3, "predicted": 2, "mispredicted": 1,
                                "ipc": 0.5, "average_cycles": 4, "least_cycles": 2,
                                "most_cycles": 8, "ipc_is_impossible": False, "targets": []}
    block, = document("report", *words, "-b", "--total-cycles")["tables"][0]["blocks"]
    assert (block["cycles"], block["average_cycles"]) == (12, 4)
    assert block["end"]["address"] == hex(f + 2)
    words = place(binary, [(f, f"count=3 chain={USER},{BASE + f},{BASE + f + 9}")], CHAINS)
    call = document("annotate", *words, "--calls", "f")["functions"][0]["instructions"][2]
    assert call["calls"][0]["samples"] == 3 and call["callees"][0]["name"] == "f"


def test_exact_counts_are_the_true_ones():
    folder = corpus("synthetic/pt")
    words = ["-f", "-i", folder / "perf.data", "--symfs", folder / "symfs", "--exact"]
    truth = json.loads((folder / "truth.json").read_text())["executions"]
    assert {one["address"]: one["exact"]["runs"]
            for function in document("annotate", *words)["functions"]
            for one in function["instructions"] if one["exact"]["runs"]} == truth
    report = document("report", *words)
    assert sum(row["instructions"] for row in report["functions"]) == sum(truth.values())


def test_fields_of_tracepoints():
    words = ["report", "-f", "-i", corpus("public/tracepoints-6.6.data"), "-s", "comm,trace_fields"]
    assert all(row["fields"] and list(row["keys"]) == ["comm"] for row in rows(document(*words)))


def test_mem_report_has_the_shares_of_the_text():
    words = ["mem", "report", *MEMORY, "-F", "overhead,sample,mem,symbol_daddr", "--no-group"]
    report = document(*words)
    text = cells(hotlens(*words, "-x", "|").stdout)
    assert report["unit"] == "access" and len(rows(report)) == len(text) > 3
    for row, (percent, samples, level, data) in zip(rows(report), text):
        values, where = row["values"][0], row["keys"]["symbol_daddr"]
        assert (values["percent"], values["samples"]) == (near(percent), int(samples))
        assert row["keys"]["mem"] == level
        assert data.endswith(f"{where['name']}+{where['offset']:#x}" if where["name"]
                             else where["address"][2:])


def test_cache_lines_have_the_true_counts():
    truth = json.loads((DATA / "mem-group/truth.json").read_text())["cache_lines"].values()
    words = ["c2c", "report", *MEMORY, "--show-all", "-d", "tot", "-c", "pid,tid,iaddr,dso"]
    lines = {line["address"]: line for line in document(*words)["lines"]}
    assert len(lines) == len(truth)
    for line in truth:
        counts, found = Counter(line["counts"]), lines[line["runtime_address"]]["counts"]
        assert (found["samples"], found["local_hitm"], found["l1"], found["store_l1_hit"]) == (
            line["samples"], counts["load_local_hitm"], counts["load_l1"], counts["store_l1_hit"])
    text = hotlens(*words, "--stdio").stdout
    shares = re.findall(r"^ +\d+ +(0x\w+) +\S+ +\d+ +([\d.]+)% ", text, re.M)
    assert [(at, line["percent"]) for at, line in lines.items()] == [
        (at, near(share)) for at, share in shares]
    verdicts = re.findall(r"^ +\d+  0x\w+  (true|false|both|no)", text, re.M)
    assert [(line["sharing"] or "no").split("_")[0] for line in lines.values()] == verdicts
    assert "lines" not in document(*words, "--stats")


def test_accesses_and_types():
    total = document("c2c", "report", *MEMORY)["totals"]
    functions = document("annotate", *MEMORY, "--memory", "--code-with-type")["functions"]
    code = {one["address"]: one for function in functions
            for one in function["instructions"] if "accesses" in one}
    assert sum(one["accesses"]["loads"] for one in code.values()) == total["loads"] > 0
    assert any("data_type" in one for one in code.values())
    words = ["annotate", *MEMORY, "--data-type"]
    text = re.findall(r"Annotate type: '(.*)' in .* \((\d+) samples", hotlens(*words).stdout)
    assert [(kind["name"], str(sum(cost["samples"] for cost in kind["cost"])))
            for kind in document(*words)["types"]] == text != []
