"""usage: interpreter.py SECONDS. Keeps many parts of CPython busy for that much CPU time."""
import ast
import collections
import decimal
import difflib
import fractions
import inspect
import json
import pickle
import random
import re
import statistics
import sys
import textwrap
import time
import tokenize


def churn(source: str, numbers: list[float]) -> None:
    tree = ast.parse(source)
    compile(tree, "text", "exec")
    lines = ast.unparse(tree).splitlines()
    words = collections.Counter(re.findall(r"\w+", source))
    json.loads(json.dumps({"words": words.most_common(), "numbers": sorted(numbers)}))
    pickle.loads(pickle.dumps(tree))
    list(difflib.unified_diff(lines, source.splitlines()))
    list(tokenize.generate_tokens(iter(source.splitlines(True)).__next__))
    textwrap.fill(" ".join(f"{word.upper()}={count:x}" for word, count in words.items()))
    sum(fractions.Fraction(1, n) for n in range(1, 200))
    sum(decimal.Decimal(n).sqrt() for n in range(200))
    statistics.stdev(numbers)
    {frozenset(word.encode()) for word in words}


def main() -> None:
    sources = [inspect.getsource(module) for module in (textwrap, fractions, tokenize, random)]
    generator = random.Random(1)
    while time.process_time() < float(sys.argv[1]):
        churn(generator.choice(sources), [generator.random() for _ in range(1000)])


main()
