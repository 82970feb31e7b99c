"""The manual's examples run and print what it shows, and its reference is current."""

import pytest

from tests.manual import examples, reference

REMEDY = "if the change is meant, run `python -m tests.manual.update`"


@pytest.mark.parametrize("page", examples.PAGES, ids=lambda page: page.name)
def test_the_examples_run_and_print_what_is_shown(page):
    assert examples.with_real_output(page) == page.read_text(encoding="utf-8"), REMEDY


def test_the_reference_is_current():
    assert reference.text() == reference.PAGE.read_text(encoding="utf-8"), REMEDY


@pytest.mark.parametrize(
    ("shown", "renewed"),
    [
        ("score 0.5 in 9.99 s\n\nsize 3\n", "score 0.5 in 9.99 s\n\nsize 3\n"),
        ("score 0.6 in 9.99 s\n\nsize 3\n", "score 0.5 in 0.01 s\n\nsize 3\n"),
        ("score 0.6\n...\n", "score 0.5 in 0.01 s\n...\n"),
    ],
)
def test_a_printed_block_may_differ_only_in_its_timings(shown, renewed, tmp_path):
    text = '```python\nprint("score 0.5 in 0.01 s\\n\\nsize 3")\n```\n\n```text\n{}```\n'
    (page := tmp_path / "page.md").write_text(text.format(shown))
    assert examples.with_real_output(page) == text.format(renewed)
