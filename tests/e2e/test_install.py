"""The installed files, read by man, mandoc, bash, zsh, fish and dpkg."""
import functools
import os
import re
import shutil

import pytest
from harness import BUILD, HOTLENS, ROOT, commands, hotlens, need, run
from terminal import Terminal


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a prefix")
    run(ROOT / "scripts/install-files", BUILD, folder)
    return folder


@functools.cache
def help_text(command):
    return hotlens(*command.split(), "--help").stdout


def long_options(command):
    working = help_text(command).split("Options of perf")[0].partition("Options:")[2]
    return set(re.findall(r"^  (?:-., |    )(--[\w-]+)", working, re.M))


def refused_options(command):
    return set(help_text(command).partition("reason when used:")[2].split())


def test_removing_leaves_only_what_is_not_ours(tmp_path):
    run(ROOT / "scripts/install-files", BUILD, tmp_path)
    foreign = tmp_path / "share/man/man1/other.1"
    foreign.touch()
    run(ROOT / "scripts/install-files", "--remove", tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [foreign]


@pytest.mark.parametrize("given", ["~/.local", "~"])
def test_a_tilde_that_the_shell_left_is_the_home_folder(tmp_path, given):
    home = tmp_path / "home"
    run(ROOT / "scripts/install-files", BUILD, given, cwd=tmp_path, env={"HOME": str(home)})
    assert list(tmp_path.iterdir()) == [home] and (home / given[2:] / "bin/hotlens").exists()


def test_the_formatters_find_no_fault_in_the_pages(prefix):
    pages = sorted((prefix / "share/man/man1").iterdir())
    assert len(pages) == len(commands()) + 1
    assert run(need("mandoc"), "-T", "lint", "-W", "warning", *pages).stdout == ""
    assert run(need("groff"), "-man", "-ww", "-z", "-Tutf8", *pages).stderr == ""
    assert all(': "hotlens' in line for line in run(need("lexgrog"), *pages).stdout.splitlines())


def test_man_shows_all_that_the_help_does(prefix):
    def page(*words):
        done = run(need("man"), *words, env={"MANPATH": f"{prefix}/share/man"})
        return "".join(done.stdout.split())

    overview = page("hotlens")
    for command in commands():
        name = "hotlens-" + command.replace(" ", "-")
        assert f"{name}(1)" in overview
        text = page(name)
        _, summary, examples, *options = help_text(command).split("\n\n")
        for part in [summary, *examples.splitlines()[1:], *refused_options(command)]:
            assert "".join(part.split()) in text, command
        assert not options or "".join(options[0].split()[1:]) in text, command


def test_the_overview_names_every_variable_that_is_read(prefix):
    page = (prefix / "share/man/man1/hotlens.1").read_text()
    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))
    names = set(re.findall(r'getenv\("(\w+)"\)', sources)) - {"HOME", "PATH", "TERM"}
    assert names and not [name for name in names if name not in page]


@pytest.fixture(scope="module")
def shell_setting(prefix, tmp_path_factory):
    """An environment in which each shell finds the completions by itself, and a folder."""
    need("zsh"), need("fish")
    if not os.path.exists("/usr/share/bash-completion/bash_completion"):
        pytest.skip("bash-completion is not installed")
    home, work = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("work")
    (home / ".bashrc").write_text("PS1='> '; . /usr/share/bash-completion/bash_completion\n"
                                  "bind 'set completion-query-items 0' 'set page-completions off'")
    (home / ".zshrc").write_text(f"PS1='> '; fpath+=('{prefix}/share/zsh/site-functions')\n"
                                 "LISTMAX=9999; bindkey -e; autoload compinit; compinit -u -D")
    (home / ".config/fish").mkdir(parents=True)
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)
    (home / ".config/fish/config.fish").write_text(
        "function fish_prompt; echo '> '; end; set fish_greeting\n"
        "set fish_autosuggestion_enabled 0")
    (work / "recorded.data").touch()
    (work / "root.file").touch()
    (work / "rootfs").mkdir()
    return {"HOME": str(home), "XDG_DATA_DIRS": f"{prefix}/share:/usr/share",
            "PATH": f"{prefix}/bin:/usr/bin:/bin"}, work


def open_shell(name, setting):
    env, work = setting
    words = ["--no-globalrcs"] if name == "zsh" else []
    return Terminal(*words, program=need(name), env=env, cwd=work, size=(250, 200))


def clear(shell):
    shell.tmux("send-keys", "C-e", "C-u", "C-l")
    shell.until(lambda screen: screen.strip() == ">")


COMPLETIONS = [
    "hotlens ann|otate",
    "hotlens --no-pa|ger",
    "hotlens --buildid-dir record doc|tor",
    "hotlens help ev|list",
    "hotlens mem rep|ort",
    "hotlens mem -t load rec|ord",
    "hotlens c2c report --display pe|er",
    "hotlens report --hier|archy",
    "hotlens report --no-chi|ldren",
    "hotlens report -i rec|orded.data",
    "hotlens report --input=rec|orded.data",
    "hotlens report --symfs ro|otfs/",
    "hotlens report -s comm,srcf|ile",
    "hotlens report --call-graph=callee,frac|tal",
    "hotlens annotate -n -M in|tel",
    "hotlens script -F comm,srcl|ine",
    "hotlens script --insn-trace=dis|asm",
    "hotlens record -e cpu-clock,task-c|lock",
    "hotlens record -u nobo|dy",
    "hotlens record -F 99 --call-graph dw|arf",
    "hotlens record -g whoam|i",
    "hotlens record -g ./program rec|orded.data",
    "hotlens stat -e cpu-clock:u --output=x hotlens report --hier|archy",
    "hotlens stat -- hotlens ann|otate",
    "hotlens list trace|point",
]


@pytest.mark.parametrize("name", ["bash", "zsh", "fish"])
def test_tab_completes(name, shell_setting):
    with open_shell(name, shell_setting) as shell:
        for line in COMPLETIONS:
            clear(shell)
            shell.tmux("send-keys", "-l", line.split("|")[0] + "\t")
            whole = re.escape("> " + line.replace("|", "")) + "[,=]?"
            shell.until(lambda screen: re.fullmatch(whole, screen.strip()))


def check_offered(command, text):
    offered = set(re.findall(r"(?:^|  )(--[\w-]+)", text, re.M))
    return offered >= long_options(command) and not offered & refused_options(command)


@pytest.mark.parametrize("name", ["bash", "zsh"])
def test_tab_lists_every_option_that_works(name, shell_setting):
    with open_shell(name, shell_setting) as shell:
        for command in filter(long_options, commands()):
            clear(shell)
            shell.tmux("send-keys", "-l", f"hotlens {command} --" + "\t" * (1 + (name == "bash")))
            shell.until(lambda screen: check_offered(command, screen))


def test_fish_lists_every_option_that_works(shell_setting):
    for command in commands():
        done = run(need("fish"), "-c", f"complete -C 'hotlens {command} --'", env=shell_setting[0])
        assert check_offered(command, done.stdout) and not done.stderr, command


def test_every_word_that_is_offered_is_accepted(prefix):
    script = (prefix / "share/bash-completion/completions/hotlens").read_text()
    tried = set()
    for command, table in re.findall(r"^\t'([\w -]+)'\)\n(.*?);;", script, re.M | re.S):
        for option, words in re.findall(r"\[(--[\w-]+)\]='=?(?:words|list) (.*)'", table):
            if command in commands() and (option, words) not in tried:
                tried.add((option, words))
                hotlens(*command.split(), *(f"{option}={word}" for word in words.split()), "--help")
    assert len(tried) > 10


def test_the_package_depends_on_all_that_the_program_loads(tmp_path):
    need("dpkg-shlibdeps")
    shutil.copy(HOTLENS, tmp_path)
    (tmp_path / "tools").symlink_to(BUILD / "tools")
    run(ROOT / "scripts/make-deb", tmp_path, env={"DPKG_DEB_COMPRESSOR_TYPE": "none"})
    package, = tmp_path.glob("hotlens_*.deb")
    relations = run("dpkg-deb", "--field", package, "Depends", "Recommends").stdout
    files = run("dpkg", "-L", *re.findall(r"lib[\w.+-]+", relations), status=None).stdout
    names = set(re.findall(r"\0(lib[\w-]+\.so\.\d+)(?=\0)", HOTLENS.read_text("latin-1")))
    assert {"libzstd.so.1", "libdebuginfod.so.1"} <= names and "/libLLVM" in files
    assert not [name for name in names if f"/{name}\n" not in files]
    listing = run("dpkg-deb", "--contents", package).stdout
    assert all(re.match(r"(-rw-r--r--|[-d]rwxr-xr-x) root/root", line)
               for line in listing.splitlines())
    for path in "bin/hotlens", "man1/hotlens-report.1.gz", "vendor-completions/_hotlens":
        assert path + "\n" in listing
