"""The manual's examples run: each page's in order, in an empty folder."""

import re
import shlex
import sys
import types
from pathlib import Path

import pytest

from statesearch.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # As in a notebook, what a page defines lives in __main__.
    monkeypatch.setitem(sys.modules, "__main__", notebook := types.ModuleType("__main__"))
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(code, str(page), "exec"), vars(notebook))
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("statesearch "):
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
