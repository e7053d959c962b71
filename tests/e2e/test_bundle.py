"""hotlens bundle, and reading bundles: good ones, damaged ones and those that break the rules."""
import io
import os
import random
import re
import shutil
import struct
import tarfile
import zlib
from collections import Counter
from pathlib import Path
from urllib.parse import quote

import pytest

from documents import document
from harness import (
    DATA, HOTLENS, ROOT, build, corpus, hotlens, need, record, run, shapes, timed_shapes)
from test_symbols import BASE, KERNEL_BASE, MODULE_BASE, NOP, PROGRAM, RETURN, address_of, build_id
from test_symbols import compile_text, jit_entry, mapped, offset_of, place, recording, sampled

TOP = "hotlens-bundle/"
SOURCE = b"""/* caf\xe9 */\r
static inline int square(int n) { return n * n; }\r
int work(int n) { return square(n) + 1; }\r
"""
NAMES = {"work": 1, "patched": 2, "disk_read": 3, "compiled": 4, "mapped": 5}
MEMORY = ["-i", DATA / "mem-group/perf.data", "--symfs", DATA / "mem-group/symfs"]


def make_program(root):
    """A stripped binary whose debug file, .dwo and source lie apart."""
    folder = root / "opt/demo"
    folder.mkdir(parents=True)
    (folder / "work.c").write_bytes(SOURCE)
    run(need("gcc"), "-O1", "-g", "-gsplit-dwarf", f"-fdebug-prefix-map={folder}=/opt/demo", "-c",
        "work.c", cwd=folder)
    run("gcc", "-nostdlib", "-static", "-Wl,-ework,--build-id,-n", "work.o", "-o", "work",
        cwd=folder)
    binary = folder / "work"
    ip = BASE + offset_of(binary, address_of(binary, "work"))
    run(need("objcopy"), "--only-keep-debug", "work", "work.debug", cwd=folder)
    run("objcopy", "--strip-all", "--add-gnu-debuglink=work.debug", "work", cwd=folder)
    return [mapped(binary, "/opt/demo/work"), f"sample ip={ip}"]


def make_jit(root):
    (root / "tmp").mkdir()
    (root / "tmp/perf-7.map").write_text(f"{BASE + 16:x} 10 mapped\r\n")
    (root / "tmp/jit-7.dump").write_bytes(
        struct.pack("<IIIIIIQQ", 0x4A695444, 1, 40, 62, 0, 7, 0, 0) +
        jit_entry("<", 0, "IIQQQQ", 1, 1, BASE, BASE, 2, 7, tail=b"compiled\0" + NOP + RETURN))
    return ["mmap pid=7 start=4096 size=4096 path=/tmp/jit-7.dump",
            f"mmap pid=7 start={BASE} size=4096 path=//anon",
            f"sample pid=7 ip={BASE} count=4", f"sample pid=7 ip={BASE + 16} count=5"]


def make_kernel(folder):
    folder.mkdir(parents=True)
    (folder / "kallsyms").write_text(
        f"{KERNEL_BASE:x} T _text\n{KERNEL_BASE + 1:x} t patched\n{KERNEL_BASE + 3:x} t next\n"
        f"{MODULE_BASE:x} t disk_read\t[disk]\n")
    (folder / "kcore").write_bytes(
        struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", 4, 62, 1, 0, 64, 0, 0, 64, 56, 1) +
        struct.pack("<IIQQQQQQ", 1, 7, 120, KERNEL_BASE, 0, 3, 3, 1) + NOP + NOP + RETURN)
    return [f"mmap pid=-1 mode=1 start={KERNEL_BASE} size=4096 offset={KERNEL_BASE} "
            "path=[kernel.kallsyms]_text",
            f"mmap pid=-1 mode=1 start={MODULE_BASE} size=4096 path=/lib/modules/disk.ko",
            f"sample mode=1 ip={KERNEL_BASE + 1} count=2",
            f"sample mode=1 ip={MODULE_BASE + 1} count=3"]


def make_everything(folder):
    """Packs one of each kind of file, as for tests/data/layout-1.tar.zst. Returns the listing."""
    root = folder / "root"
    data = recording(folder, "arch value=x86_64", "host value=far-away", *make_program(root),
                     *make_jit(root), *make_kernel(folder / "folder/kcore_dir"))
    place(data, folder / "folder/data")
    return hotlens("bundle", "-i", "folder", "--symfs", "root", cwd=folder)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    folder = tmp_path_factory.mktemp("everything")
    done = make_everything(folder)
    for name in "root", "folder":
        shutil.rmtree(folder / name)
    return folder / "profile.tar.zst", done


def names(path, *options, **more):
    found = Counter()
    for table in document("report", "-i", path, "-s", "sym", *options, **more)["tables"]:
        for row in table["rows"]:
            found[row["keys"]["symbol"]["name"]] += row["values"][0]["samples"]
    return found


def source_of(path, name, *options):
    function, = document("annotate", "-i", path, name, *options)["functions"]
    return "\n".join(line["text"] or "" for file in function["sources"] for line in file["lines"])


def assert_has_everything(path):
    assert names(path) == NAMES
    functions = {function["name"]: function
                 for function in document("annotate", "-i", path)["functions"]}
    assert [node["name"] for node in functions["work"]["inlines"]] == ["work", "square"]
    assert "/* caf\\xe9 */\nstatic inline" in source_of(path, "work")
    for name in "patched", "compiled":
        assert [one["bytes"] for one in functions[name]["instructions"]] == ["90", "c3"]


def bundle(folder, *words, name="out.tar.zst"):
    hotlens("bundle", *words, "-o", folder / name)
    return folder / name


def unzstd(path):
    return run(need("zstd"), "-dc", path, input=b"").stdout


def members_of(path):
    with tarfile.open(fileobj=io.BytesIO(unzstd(path))) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def header(name, **fields):
    member = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(member, field, value)
    return member.tobuf(tarfile.GNU_FORMAT)


def tar_of(members):
    return b"".join(header(name, size=len(content)) + content + bytes(-len(content) % 512)
                    for name, content in members.items())


def pack(folder, tar):
    (folder / "made.tar.zst").write_bytes(run(need("zstd"), "-1", input=tar + bytes(1024)).stdout)
    return folder / "made.tar.zst"


def refusal(path, **options):
    done = hotlens("report", "-i", path, status=1, **options)
    assert not done.stdout and str(path) in done.stderr
    return done.stderr


def test_every_kind_of_file_is_read_from_it(everything):
    assert_has_everything(everything[0])


def test_layout_1_keeps_opening():
    assert_has_everything(DATA / "layout-1.tar.zst")


def test_it_says_what_it_holds(everything):
    path, done = everything
    assert re.findall(r"^  (\S+) +[\d.]+ \w*B  (.*)", done.stdout, re.M) == [
        ("recording", "folder"), ("binary", "root/opt/demo/work"),
        ("debug", "root/opt/demo/work.debug"), ("debug-part", "root/opt/demo/work.dwo"),
        ("jit-map", "root/tmp/perf-7.map"), ("jit-dump", "/tmp/jit-7.dump"),
        ("kallsyms", "folder/kcore_dir/kallsyms"), ("kcore", "folder/kcore_dir/kcore"),
        ("source", "root/opt/demo/work.c")]
    assert "holds source code (1 file); --no-source" in done.stderr
    assert done.stdout.startswith(hotlens("bundle", "--list", "-i", path).stdout + "Wrote ")
    assert members_of(path)[TOP + "files/opt/demo/work.c"] == SOURCE


def test_it_says_what_it_lacks(tmp_path):
    done = hotlens("bundle", *shapes("arm64"), "--list", cwd=tmp_path)
    missing = done.stdout.split("Not found:\n")[1]
    assert re.search(r"binary +\S+/libc.so.6 \(build id \w{40}\)", missing)
    assert re.search(r"source +\S*shapes.c", missing) and not os.listdir(tmp_path)


def test_many_missing_sources_are_counted(tmp_path):
    lines = "".join(f'#line 1 "gone{number}.c"\nv++;\n' for number in range(9))
    binary = compile_text(f"volatile int v; int main(void) {{\n{lines}}}", tmp_path / "program")
    words = ["bundle", "--list", "-i", sampled(binary, "main")]
    brief = hotlens(*words).stdout
    assert brief.count("/gone") == 5 and f"and 4 more of {binary} (-v lists them)" in brief
    assert hotlens(*words, "-v").stdout.count("/gone") == 9


def test_a_bundle_can_be_packed_again(everything, tmp_path):
    assert unzstd(bundle(tmp_path, "-i", everything[0])) == unzstd(everything[0])
    done = hotlens("bundle", "-i", everything[0], "--no-source", cwd=tmp_path)
    assert "source" not in done.stdout + done.stderr
    assert b"return n * n" not in unzstd(tmp_path / "profile.tar.zst")
    assert names(tmp_path / "profile.tar.zst") == NAMES


def test_gnu_tar_unpacks_it_to_a_symfs_and_packs_it_again(everything, tmp_path):
    assert not run(need("tar"), "xf", everything[0], cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == [TOP[:-1]]
    assert names(tmp_path / TOP / "perf.data", "--symfs", tmp_path / TOP / "files", "--kallsyms",
                 tmp_path / TOP / "kallsyms") == NAMES
    for form in "gnu", "posix":
        run("tar", "--zstd", "--sort=name", f"--format={form}", "-cf", "again", "./" + TOP,
            cwd=tmp_path)
        assert_has_everything(tmp_path / "again")


@pytest.mark.parametrize("command", [
    "report -s dso,sym,srcline", "report --header-only", "annotate --explain", "script",
    "annotate --data-type", "mem report", "c2c report", "evlist -v", "buildid-list -H",
    "export --format folded"])
def test_every_command_prints_the_same(tmp_path, command):
    path = bundle(tmp_path, *MEMORY)
    original = MEMORY[:2] if command.startswith(("evlist", "buildid")) else MEMORY
    assert hotlens(*command.split(), "-i", path).stdout == hotlens(*command.split(),
                                                                   *original).stdout != ""


def test_html_and_diff_read_it(everything, tmp_path):
    said = hotlens("html", "-i", everything[0], "-o", tmp_path / "page.html").stderr
    assert "3 functions, and source code from 1 file" in said
    assert "disk_read" in hotlens("diff", everything[0], DATA / "layout-1.tar.zst").stdout


def test_pipes_on_both_sides(tmp_path):
    data = (DATA / "s390x/flat.data").read_bytes()
    packed = hotlens("bundle", "-i", "-", *shapes("s390x")[2:], "-o", "-", input=data).stdout
    assert hotlens("report", input=packed).stdout.decode() == hotlens("report",
                                                                      *shapes("s390x")).stdout


def test_threads_do_not_change_the_bytes(tmp_path):
    assert len({bundle(tmp_path, *shapes("arm64"), "--prefix", ROOT / "examples", "--jobs",
                       jobs).read_bytes() for jobs in (1, 2, 7)}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("options", [["--threads", "-g"], ["-z", "--call-graph", "dwarf"]], ids=str)
def test_what_perf_records(tmp_path, options):
    program, *words = timed_shapes(tmp_path, milliseconds=40)
    data = record(tmp_path / "perf.data", program, *words, options=["-N", *options])
    expected = hotlens("script", "-i", data).stdout
    path = bundle(tmp_path, "-i", data)
    program.unlink()
    assert hotlens("script", "-i", path).stdout == expected and "nested_loop" in expected


@pytest.mark.parametrize("case, command", [
    ("pt", "annotate --exact"), ("etm", "script --itrace=i100ig"), ("spe-v1", "c2c report"),
    ("lbr-and-fp", "report -g graph,0,lbr")])
def test_hardware_traces(tmp_path, case, command):
    folder = corpus(f"synthetic/{case}")
    words = ["-f", "-i", folder / "perf.data", "--symfs", folder / "symfs"]
    assert hotlens(*command.split(), "-i", bundle(tmp_path, *words)).stdout == hotlens(
        *command.split(), *words).stdout != ""


@pytest.mark.slow
@pytest.mark.parametrize("more", [[], ["--kallsyms", "copy/kallsyms"]], ids=str)
def test_the_arm64_kernel_annotates_the_same_with_its_files_gone(tmp_path, more):
    shutil.copytree(corpus("emulated/arm64"), tmp_path / "copy", copy_function=shutil.copyfile,
                    ignore=shutil.ignore_patterns("dwarf*", "*.zst"))
    run("chmod", "-R", "u+w", tmp_path / "copy")
    words = ["-i", "copy/system.data", "--symfs", "copy/symfs", *more]
    commands = [["annotate", "--stdio2", "security_file_permission"], ["report"],
                ["annotate", "--stdio", "-d", "[zram]"]]
    expected = [hotlens(*command, *words, cwd=tmp_path).stdout for command in commands]
    hotlens("bundle", *words, cwd=tmp_path)
    shutil.rmtree(tmp_path / "copy")
    assert [hotlens(*command, "-i", "profile.tar.zst", cwd=tmp_path).stdout
            for command in commands] == expected
    assert "Samples: 180" in expected[0] and "zram" in expected[2]


@pytest.mark.parametrize("has_id", [True, False])
def test_the_hosts_binary_stands_in_only_by_build_id(tmp_path, has_id):
    flags = [] if has_id else ["-Wl,--build-id=none"]
    binary = compile_text(PROGRAM % 1, tmp_path / "program", *flags)
    data = sampled(binary, "hidden")
    whole = bundle(tmp_path, "-i", data, name="whole")
    kept = place(binary, tmp_path / "kept")
    lacking = bundle(tmp_path, "-i", data, name="lacking")
    shutil.copy2(kept, binary)
    assert names(lacking) == {"hidden" if has_id else None: 1}
    assert names(lacking, "--symfs", "/") == {"hidden": 1}

    compile_text((PROGRAM % 2).replace("hidden", "stranger"), binary)
    assert build_id(binary) != build_id(kept)
    assert names(whole) == {"hidden": 1} and names(lacking) == {None: 1}
    assert "n * n + 1" in source_of(whole, "hidden")
    assert f"not in the bundle, so shown without names: {binary}" in hotlens("report", "-i",
                                                                             lacking).stderr


@pytest.mark.parametrize("compiler, has_checksums", [("gcc", False), ("clang", True)])
def test_the_hosts_source_stands_in_only_by_checksum(tmp_path, compiler, has_checksums):
    source = tmp_path / "program.c"
    source.write_text(PROGRAM % 1)
    binary = build(source, tmp_path / "program", "-gdwarf-5", compiler=compiler)
    path = bundle(tmp_path, "-i", sampled(binary, "hidden"), "--no-source")
    assert ("n * n + 1" in hotlens("annotate", "-i", path, "hidden").stdout) == has_checksums
    assert "n * n + 1" in hotlens("annotate", "-i", path, "hidden", "--prefix", "/").stdout
    source.write_text(PROGRAM % 2)
    assert not source_of(path, "hidden").strip()


def test_a_shared_debug_file_is_packed(tmp_path):
    binary = compile_text(SOURCE.decode("latin-1") + "int main(int n) { return work(n); }",
                          tmp_path / "work/one", "-w")
    shutil.copy(binary, tmp_path / "work/other")
    run(need("dwz"), "-m", "common", "one", "other", cwd=binary.parent)
    path = bundle(tmp_path, "-i", sampled(binary, "work"))
    shutil.rmtree(binary.parent)
    function, = document("annotate", "-i", path)["functions"]
    assert [node["name"] for node in function["inlines"]] == ["work", "square"]


def test_an_edited_source_stays_known_as_such(tmp_path):
    binary = compile_text(PROGRAM % 1, tmp_path / "program")
    os.utime(binary, (1e9, 1e9))
    path = bundle(tmp_path, "-i", sampled(binary, "hidden"))
    assert "program.c is newer than" in hotlens("annotate", "--stdio", "-i", path).stderr


def test_the_hosts_jit_map_is_not_used(tmp_path):
    pid = os.getpid()
    data = recording(tmp_path, f"mmap pid={pid} start={BASE} size=4096 path=//anon",
                     f"sample pid={pid} ip={BASE}")
    Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)  # of an earlier holder of our pid
    path = bundle(tmp_path, "-i", data)
    with open(f"/tmp/perf-{pid}.map", "x") as file:
        try:
            print(f"{BASE:x} 10 stranger", file=file, flush=True)
            assert (names(data), names(path)) == ({"stranger": 1}, {None: 1})
        finally:
            os.unlink(file.name)


def test_odd_paths_become_tame_names(tmp_path):
    """Files with one place, a place inside a file, climbing, and bytes that tar would mangle."""
    paths = ["/a/x", "/b/../a/x", "/a/x/y", "/../../../up", "/caf%e9%09%0a%25", "/" + "long" * 300]
    cache, lines = tmp_path / "cache", []
    for number, path in enumerate(paths):
        binary = compile_text((PROGRAM % 1).replace("hidden", f"f{number}"), tmp_path / "program")
        ip = BASE + offset_of(binary, address_of(binary, f"f{number}"))
        lines += [mapped(binary, path, pid=number + 1), f"sample pid={number + 1} ip={ip}"]
        identity = build_id(binary)
        place(binary, cache / ".build-id" / identity[:2] / identity[2:] / "elf")
    hotlens("--buildid-dir", cache, "bundle", "-i", recording(tmp_path, *lines), cwd=tmp_path)
    path = tmp_path / "profile.tar.zst"
    assert names(path) == {f"f{number}": 1 for number in range(len(paths))}
    assert all(re.fullmatch(TOP + r"[\w./%-]+", name) and ".." not in name
               for name in members_of(path))
    assert not run(need("tar"), "xf", path, cwd=tmp_path).stderr


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("folder", ["my prój", "项目" * 20 + "/" + "é" * 60], ids=["short", "long"])
def test_a_utf8_path_is_kept_for_other_tools(tmp_path, folder, locale):
    binary = compile_text(PROGRAM % 1, tmp_path / "program")
    ip = BASE + offset_of(binary, address_of(binary, "hidden"))
    data = recording(tmp_path, mapped(binary, f"/{quote(folder)}/app"), f"sample ip={ip}")
    content, env = binary.read_bytes(), {"LC_ALL": locale}
    place(binary, tmp_path / "root" / folder / "app")
    hotlens("bundle", "-i", data, "--symfs", tmp_path / "root", cwd=tmp_path, env=env)
    assert not run(need("tar"), "xf", "profile.tar.zst", cwd=tmp_path, env=env).stderr
    assert (tmp_path / TOP / "files" / folder / "app").read_bytes() == content
    run("tar", "--zstd", "--sort=name", "--format=posix", "-cf", "again", TOP, cwd=tmp_path,
        env=env)
    for name in "profile.tar.zst", "again":
        assert names(tmp_path / name, env=env) == {"hidden": 1}


def test_the_output_is_guarded(tmp_path):
    data = shutil.copy(DATA / "s390x/flat.data", tmp_path / "perf.data")
    data.chmod(0o600)
    assert "is the input" in hotlens("bundle", "-i", data, "-o", data, status=1).stderr
    assert "No space left" in hotlens("bundle", "-i", data, "-o", "/dev/full", status=1).stderr
    assert bundle(tmp_path, "-i", data).stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(tmp_path)) == ["out.tar.zst", "perf.data"]


@pytest.mark.parametrize("name, fields, words", [
    ("../escaped", {}, "leads outside"), (TOP + "../../escaped", {}, "leads outside"),
    ("{}/escaped", {}, "leads outside"), ("escaped", {}, "lies outside"),
    (TOP + "..", {"type": tarfile.DIRTYPE}, "leads outside"),
    (TOP + "link", {"type": tarfile.SYMTYPE, "linkname": "../.."}, "a link"),
    (TOP + "link", {"type": tarfile.LNKTYPE, "linkname": TOP + "kcore"}, "a link"),
    (TOP + "fifo", {"type": tarfile.FIFOTYPE}, "a device"), (TOP + "kcore", {}, "twice"),
    (TOP + "x" * 5000, {}, "limit of 4096"), (TOP + "huge", {"size": 2**31}, "unpacks to more"),
    (TOP + "huge", {"size": 2**59}, "unpacks to more")], ids=range(12))
def test_members_that_break_the_rules_are_refused(everything, tmp_path, name, fields, words):
    last = header(name.format(tmp_path), **fields)
    path = pack(tmp_path, tar_of(members_of(everything[0])) + last)
    inner = tmp_path / "a/b"
    inner.mkdir(parents=True)
    assert words in refusal(path, cwd=inner, env={"TMPDIR": str(inner)})
    assert sorted(file.name for file in tmp_path.rglob("*")) == ["a", "b", path.name]


def test_too_many_members_are_refused(tmp_path):
    assert "200000 members" in refusal(pack(tmp_path, header(TOP, type=tarfile.DIRTYPE) * 200001))


def with_manifest(path, folder, change):
    members = members_of(path)
    members[TOP + "manifest.tsv"] = change(members[TOP + "manifest.tsv"].split(b"# checksum")[0])
    return pack(folder, tar_of(members))


@pytest.mark.parametrize("old, new, words", [
    (b"bundle 1", b"bundle 2", "has layout 2, and hotlens"), (b"bundle 1", b"bundle", "line 1"),
    (b"\t0\t", b"\tx\t", "line 3: a size"), (b"\tfolder", b"", "line 3: too few"),
    (b"\tfolder", b"\t%00", "line 3: a %"), (b"folder", b"\0", "NUL"),
    (b"kallsyms\tkallsyms\t", b"kallsyms\tkallsyms\t99999999", "limit of 2 GiB"),
    (b"recording\t", b"other\t", "no whole recording")])
def test_a_bad_manifest_is_refused(everything, tmp_path, old, new, words):
    path = with_manifest(everything[0], tmp_path, lambda text: text.replace(old, new, 1))
    assert words in refusal(path)


def test_any_change_to_the_manifest_is_noticed(everything, tmp_path):
    members = members_of(everything[0])
    manifest = members[TOP + "manifest.tsv"]
    for at in range(0, manifest.index(b"\n# checksum"), 13):
        members[TOP + "manifest.tsv"] = \
            manifest[:at] + bytes([manifest[at] ^ 1]) + manifest[at + 1:]
        assert "manifest.tsv" in refusal(pack(tmp_path, tar_of(members))), at


def test_a_later_release_may_add_roles_and_columns(everything, tmp_path):
    def extend(manifest):
        first, rest = manifest.split(b"\n", 1)
        return first + b"\r\nnovelty\t%\r\n" + rest.replace(b"\n", b"\tmore\r\n")
    assert_has_everything(with_manifest(everything[0], tmp_path, extend))


def test_the_manifest_cannot_name_a_file_of_the_host(everything, tmp_path):
    content = f"{BASE + 16:x} 10 outside\n".encode()
    outside = tmp_path / "outside"
    outside.write_bytes(content)
    fields = f"jit-map\t{outside}\t{len(content)}\t{zlib.crc32(content):x}".encode()
    path = with_manifest(everything[0], tmp_path,
                         lambda text: re.sub(rb"jit-map(\t\S+){3}", fields, text))
    assert "outside" not in names(path, status=1)


def test_other_zstd_files_are_told_apart(tmp_path):
    for content in (DATA / "s390x/flat.data").read_bytes(), tar_of({"README": b"x"}), b"":
        assert "not a bundle" in refusal(pack(tmp_path, content))


def test_a_changed_member_is_not_used(everything, tmp_path):
    members = members_of(everything[0])
    name = TOP + "files/tmp/perf-7.map"
    path = pack(tmp_path, tar_of({**members, name: members[name].replace(b"mapped", b"napped")}))
    assert names(path, status=1) == {**{n: c for n, c in NAMES.items() if n != "mapped"}, None: 5}
    assert "7.map' does not have the checksum" in hotlens("evlist", "-i", path, status=1).stderr


def test_what_precedes_a_cut_is_shown(tmp_path):
    binary = compile_text(PROGRAM % 1, tmp_path / "program")
    with open(tmp_path / "program.c", "a") as source:
        source.write(random.Random(1).randbytes(1 << 20).hex())
    path = bundle(tmp_path, "-i", sampled(binary, "hidden"))
    binary.unlink()
    path.write_bytes(path.read_bytes()[:-1000])
    done = hotlens("report", "-i", path, status=1)
    assert "hidden" in done.stdout and re.search("cut short in the member .*program.c", done.stderr)


def test_damage_anywhere_gives_the_truth_or_a_failure(everything, tmp_path):
    chance, path = random.Random(1), tmp_path / "damaged"
    expected = hotlens("report", "-i", everything[0]).stdout
    packed, failures = everything[0].read_bytes(), 0
    for _ in range(60):
        at = chance.randrange(len(packed))
        rest = bytes([packed[at] ^ 1 << chance.randrange(8)]) + packed[at + 1:]
        path.write_bytes(packed[:at] + (rest if chance.random() < 0.8 else b""))
        done = hotlens("report", "-i", path, status=None)
        assert (done.returncode, done.stdout) == (0, expected) or (
            done.returncode == 1 and str(path) in done.stderr), (at, done.stderr)
        failures += done.returncode
    assert failures > 30


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
@pytest.mark.parametrize("redirection", [">out", "| cat >out"])
def test_standard_output_gets_the_bundle_and_nothing_else(tmp_path, name, redirection):
    hotlens("bundle", *shapes("s390x"), "-o", tmp_path / "named")
    run("sh", "-c", f'"$@" <>in {redirection}', "sh", HOTLENS, "bundle", *shapes("s390x"), "-o",
        name, cwd=tmp_path)
    assert (tmp_path / "out").read_bytes() == (tmp_path / "named").read_bytes()
    assert not (tmp_path / "in").read_bytes()


@pytest.mark.parametrize("name", ["b.tar.gz", "b.zip", "b.tar"])
def test_a_name_of_another_format_is_refused(tmp_path, name):
    done = hotlens("bundle", *shapes("arm64"), "-o", tmp_path / name, status=1)
    assert "is a .tar.zst" in done.stderr and not (tmp_path / name).exists()
