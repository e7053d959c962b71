#!/usr/bin/env python3
"""usage: embed_page.py PAGE_FOLDER OUTPUT.c OUTPUT.d

Joins the HTML page's head, style and script modules into one C array. The page's policy allows
only that style and script, by their hashes.
"""
from __future__ import annotations

import base64
import hashlib
import re
import sys
from pathlib import Path
from string import Template

IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.M)
EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.M)


def add_module(folder: Path, name: str, modules: dict[str, str]) -> None:
    """Each module becomes a scope of its own, after those that it imports."""
    text = (folder / f"{name}.js").read_text("utf-8")
    for _, needed in IMPORT.findall(text):
        if needed not in modules:
            add_module(folder, needed, modules)
    exports = ", ".join(exported for _, exported in EXPORT.findall(text))
    text = EXPORT.sub(r"\1", IMPORT.sub(r"const \1 = module_\2;", text))
    if refused := re.search(r"^(import|export)\b.*|</script|<!--", text, re.M | re.I):
        sys.exit(f"{folder / name}.js: cannot embed {refused[0]}")
    modules[name] = f"const module_{name} = (() => {{\n{text}return {{ {exports} }};\n}})();\n"


def policy_hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def main() -> None:
    folder, output, dependencies = map(Path, sys.argv[1:])
    modules: dict[str, str] = {}
    add_module(folder, "main", modules)
    script = '"use strict";\n' + "".join(modules.values())
    style = (folder / "style.css").read_text("utf-8")
    head = Template((folder / "head.html").read_text("utf-8")).substitute(
        script=script, script_hash=policy_hash(script), style=style, style_hash=policy_hash(style))
    lines = ('"' + "".join(f"\\{byte:o}" for byte in line) + '"\n'
             for line in head.encode().splitlines(keepends=True))
    output.write_text(f"const char html_head[] =\n{''.join(lines)};\n")
    inputs = ["head.html", "style.css", *(f"{name}.js" for name in modules)]
    paths = (str(folder / name).replace(" ", "\\ ") for name in inputs)
    dependencies.write_text(f"{output}: {' '.join(paths)}\n")


if __name__ == "__main__":
    main()
