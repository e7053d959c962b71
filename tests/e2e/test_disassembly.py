"""Instruction boundaries, branch targets, PLT names and text, against objdump."""
import re
from collections import namedtuple

import pytest

from harness import DATA, ROOT, build, corpus, need, run, tool

Ours = namedtuple("Ours", "size kind target text")
Theirs = namedtuple("Theirs", "size text")

SHAPES = ["arm64", "armhf", "ppc64el", "riscv64", "s390x", "x86_64"]
LIBCS = {
    "arm64": "lib/aarch64-linux-gnu",
    "armhf": "lib/arm-linux-gnueabihf",
    "ppc64el": "lib/powerpc64le-linux-gnu",
    "riscv64": "usr/lib/riscv64-linux-gnu",
    "s390x": "lib/s390x-linux-gnu",
    "x86_64": "lib/x86_64-linux-gnu",
}

# What objdump's mnemonics say of the flow, which hotlens takes from the encodings.
ARM_CONDITION = "(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?"
BRANCHES = {
    "x86": r"((bnd|notrack|repz|addr32|data16|rex\.W|ds|cs) +)*(j|call|l?ret|loop|xbegin)",
    "arm64": r"(b|bl|b\.\w+|cbn?z|tbn?z|bl?r(a[ab]z?)?|ret(a[ab])?)\b",
    "armhf": rf"(b|bl|bx|blx|cbn?z|tb[bh]){ARM_CONDITION}\b|(pop|ldm).*pc}}|(ldr|mov|add)\S*\spc,",
    "riscv64": r"(j|jal|jr|jalr|ret|b(eq|ne|lt|ge|le|gt)[uz]?)\b",
    "ppc64el": r"b(?!perm|cd|r[dhw]\b)",
    "s390x": r"j(?!g?nop)|b(?!cr\s\d+,%r0|n?\w*r\s%r0)|c\w*j\w*\s",
}


def our_functions(binary):
    functions = []
    for line in run(tool("list_code"), binary).stdout.splitlines():
        if not line.startswith("\t"):
            functions.append((line, {}))
            continue
        address, size, kind, target, text = line[1:].split("\t")
        functions[-1][1][int(address, 16)] = Ours(int(size), kind, int(target, 16), text)
    return functions


def objdump(binary, *options):
    done = run(need("objdump"), "-dwz", *options, binary, status=None)
    if done.returncode:
        pytest.skip("objdump does not know this architecture")
    rows = re.findall(r"^ *([0-9a-f]+):\t([0-9a-f ]+)\t(.*)", done.stdout, re.M)
    stubs = re.findall(r"^([0-9a-f]+) <(.*@plt)>:", done.stdout, re.M)
    return ({int(at, 16): Theirs(len(raw.replace(" ", "")) // 2, text) for at, raw, text in rows},
            {int(at, 16): name for at, name in stubs})


def reachable(code):
    """Addresses that direct branches and falling through reach from the function's start."""
    seen, pending = set(), [min(code)]
    while pending:
        at = pending.pop()
        if at in seen or at not in code or code[at].kind == "data":
            continue
        seen.add(at)
        size, kind, target, _ = code[at]
        if kind.rstrip("?") == "jump":
            pending.append(target)
        if kind not in ("jump", "indirect-jump", "return", "trap"):
            pending.append(at + size)
    return seen


def words(text):
    """The text without remarks, names and spacing."""
    return re.sub(r"\s+", "", re.split(r"<|//|\s[#@] ", text)[0])


def check_instruction(arch, at, ours, theirs, stubs):
    where = f"{at:x}: {ours} against {theirs}"
    assert ours.size == theirs.size, where
    is_branch = re.search(r"jump|\bcall|return", ours.kind)
    assert bool(is_branch) == bool(re.match(BRANCHES[arch], theirs.text)), where
    named = re.search(r"\b([0-9a-f]+) <", theirs.text)
    if ours.kind.rstrip("?") in ("jump", "call"):
        assert named and int(named[1], 16) == ours.target, where
        if ours.target in stubs and "*ABS*" not in stubs[ours.target]:
            assert f"<{stubs[ours.target]}>" in ours.text, where
    elif named and (arch != "riscv64" or ours.target):
        assert int(named[1], 16) == ours.target, where


def check_binary(arch, binary, least_alike):
    listing, stubs = objdump(binary)
    checked = alike = 0
    for name, code in our_functions(binary):
        if name.endswith("@plt"):
            continue
        live = reachable(code)
        assert live, name
        for at in sorted(live):
            if at not in listing:  # objdump loses step after data; start it again here
                listing.update(objdump(binary, f"--start-address={at}",
                                       f"--stop-address={max(code) + 16}")[0])
            assert at in listing, f"{name}: objdump has no instruction at {at:x}"
            theirs = listing[at]
            if theirs.text.startswith("fst") and code[at].text == "wait":
                listing[at + 1] = Theirs(theirs.size - 1, theirs.text)  # objdump joins the two
                continue
            check_instruction(arch.replace("x86_64", "x86"), at, code[at], theirs, stubs)
            checked += 1
            alike += words(code[at].text) == words(theirs.text)
    assert checked > 300
    assert alike / checked >= least_alike


# The share of instructions whose text is objdump's too.
LEAST_ALIKE = {"arm64": .99, "armhf": .8, "ppc64el": .9, "riscv64": .7, "s390x": .97, "x86_64": .99}


@pytest.mark.parametrize("arch", SHAPES)
def test_shapes_agrees_with_objdump(arch):
    check_binary(arch, DATA / arch / "symfs/opt/shapes/shapes", LEAST_ALIKE[arch])


@pytest.mark.slow
@pytest.mark.parametrize("arch", LIBCS)
def test_libc_agrees_with_objdump(arch):
    check_binary(arch, corpus(f"emulated/{arch}/symfs/{LIBCS[arch]}/libc.so.6"), LEAST_ALIKE[arch])


@pytest.mark.parametrize("flags", ["-m32", "-O3 -march=sapphirerapids", "-m32 -O3 -march=haswell"])
def test_other_x86_code_agrees_with_objdump(tmp_path, flags):
    if run("gcc", "-dumpmachine").stdout.split("-")[0] != "x86_64":
        pytest.skip("the compiler is not for x86")
    binary = build(ROOT / "examples/shapes.c", tmp_path / "shapes", "-pthread", *flags.split())
    check_binary("x86", binary, .95)
