"""Running a page's examples, and setting what they print beside what the page shows.

The `python` and `sh` blocks run in order. A `text` block straight after one is its standard output,
or only the first paragraphs of that if it ends in `...`.
"""

import contextlib
import io
import re
import shlex
import sys
import tempfile
import types
from pathlib import Path

from statesearch.cli import main

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```\n(?:\n```text\n(?P<shown>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
SECONDS = re.compile(r"\b[\d.,]+ m?s\b")
MORE = "...\n"
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if EXAMPLE.search(page.read_text(encoding="utf-8"))
]


def with_real_output(page):
    """The page's text, with each printed block as its example prints it now, timings aside."""
    notebook = types.ModuleType("__main__")  # As in a notebook, a page's names live in __main__.

    def renew(example):
        printed = run(example, page, notebook)
        if (shown := example["shown"]) is None:
            return example[0]
        if shown.endswith(MORE):
            paragraphs = printed.split("\n\n")[: shown.count("\n\n") + 1]
            printed = "\n\n".join(paragraphs).rstrip() + "\n" + MORE
        if SECONDS.sub("", printed) == SECONDS.sub("", shown):
            return example[0]
        return example[0].removesuffix(f"{shown}```\n") + f"{printed}```\n"

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        standing_in_for_main(notebook),
    ):
        return EXAMPLE.sub(renew, page.read_text(encoding="utf-8"))


@contextlib.contextmanager
def standing_in_for_main(module):
    real, sys.modules["__main__"] = sys.modules["__main__"], module
    try:
        yield
    finally:
        sys.modules["__main__"] = real


def run(example, page, notebook):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if example["language"] == "python":
            exec(compile(example["code"], str(page), "exec"), vars(notebook))
        else:
            for line in example["code"].replace("\\\n", " ").splitlines():
                if line.startswith("statesearch "):
                    assert main(shlex.split(line, comments=True)[1:]) == 0, line
    return "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
