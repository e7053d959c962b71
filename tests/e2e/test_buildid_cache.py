"""The command buildid-cache, alone and on a cache that it shares with perf."""
import shutil

import pytest
from harness import HOTLENS, build, hotlens, make_recording, need, run


@pytest.fixture
def program(tmp_path):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    return build(tmp_path / "main.c", tmp_path / "a [program]", "-Wl,--build-id=0x" + "ab" * 20)


def cache(folder, *words, by=HOTLENS, **options):
    return run(by, "--buildid-dir", folder / "cache[1]", "buildid-cache", *words, **options)


@pytest.mark.parametrize("removal", ["-r", "-p", "-P"])
@pytest.mark.parametrize("adder", ["hotlens", "perf"])
def test_what_either_adds_is_listed_and_removed(tmp_path, program, adder, removal):
    cache(tmp_path, "-a", program, by=need("perf") if adder == "perf" else HOTLENS)
    assert cache(tmp_path, "-l").stdout == f"{'ab' * 20} {program}\n"
    assert cache(tmp_path, "-l", by=need("perf")).stdout == cache(tmp_path, "-l").stdout
    cache(tmp_path, removal, *[program] * (removal != "-P"))
    assert not [path for path in (tmp_path / "cache[1]").rglob("*") if not path.is_dir()]
    assert program.exists()


def test_a_debug_file_stands_beside_its_binary_and_an_update_replaces(tmp_path, program):
    run(need("objcopy"), "--only-keep-debug", program, tmp_path / "debug")
    cache(tmp_path, "-a", f"{program},{tmp_path}/debug")
    entry = tmp_path / "cache[1]/.build-id/ab" / ("ab" * 19)
    assert (entry / "elf").read_bytes() == program.read_bytes()
    assert (entry / "debug").read_bytes() == (tmp_path / "debug").read_bytes()
    run(need("strip"), program)
    cache(tmp_path, "-u", program)
    assert (entry / "elf").read_bytes() == program.read_bytes() and (entry / "debug").exists()


def test_missing_binaries_are_listed(tmp_path, program):
    data = make_recording(tmp_path / "data", f"binary path=/x build_id={'ab' * 20}\n"
                          f"binary path=/y build_id={'cd' * 20}\nevent name=e\nsample ip=1\n")
    cache(tmp_path, "-a", program)
    assert cache(tmp_path, "-M", data).stdout == f"{'cd' * 20} /y\n"


def test_a_bad_file_is_named_and_the_others_are_added(tmp_path, program):
    done = cache(tmp_path, "-a", f"{tmp_path}/main.c,absent,{program}", "-l", status=1)
    assert "main.c" in done.stderr and "absent" in done.stderr and str(program) in done.stdout
    assert "needs one of" in hotlens("buildid-cache", status=1).stderr


def test_a_link_out_of_the_cache_is_left_alone(tmp_path, program):
    outside = tmp_path / "outside" / ("ab" * 20)
    outside.mkdir(parents=True)
    shutil.copy(program, outside / "elf")
    (tmp_path / "cache[1]/.build-id/ab").mkdir(parents=True)
    (tmp_path / "cache[1]/.build-id/ab" / ("ab" * 19)).symlink_to(f"../../../outside/{'ab' * 20}")
    cache(tmp_path, "-P", "-r", program)
    assert (outside / "elf").exists()
