"""Asking tests/tools/debug_query, and what the tests need to know of an ELF file."""
import re

from harness import DATA, need, run, tool

SOURCES = DATA / "debug"


def ask(binary, questions, *arguments, threads=3, **options):
    """Returns the lines of each answer, and the finished process."""
    done = run(tool("debug_query"), binary, threads, *arguments,
               input="".join(f"{question}\n" for question in questions), **options)
    answers = [[]]
    for line in done.stdout.split("\n")[:-1]:
        if line:
            answers[-1].append(line)
        else:
            answers.append([])
    return answers[:-1], done


def answer(binary, question, *arguments, **options):
    """The lines of one answer, which must come with no warning."""
    answers, done = ask(binary, [question], *arguments, **options)
    assert done.stderr == ""
    return answers[0]


def sections(binary):
    """The address, offset and size of each section, by name."""
    table = run(need("readelf"), "-SW", binary).stdout
    rows = re.findall(r"\] (\S+) +\S+ +([0-9a-f]{8,}) ([0-9a-f]+) ([0-9a-f]+)", table)
    return {name: tuple(int(number, 16) for number in numbers) for name, *numbers in rows}


def symbols(binary):
    """The name, address and size of each symbol that has a size."""
    rows = [line.split() for line in run(need("nm"), "-Sn", binary).stdout.splitlines()]
    return [(row[3], int(row[0], 16), int(row[1], 16)) for row in rows if len(row) == 4]


def address_of(binary, name):
    return next(address for symbol, address, _ in symbols(binary) if symbol == name)


def code_addresses(binary, most=20000):
    start, _, size = sections(binary)[".text"]
    return range(start, start + size, 1 + size // most)


def llvm(name):
    return need(f"{name}-19", name)


def compile_in(folder, compiler, *words):
    """Builds folder/program, with the objects and .dwo files beside it."""
    program = llvm(compiler) if compiler.startswith("clang") else need(compiler)
    run(program, "-O2", "-g", *words, "-o", "program", cwd=folder)
    return folder / "program"
