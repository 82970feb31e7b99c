import io
import time
import types

import pytest

import statesearch as ss
from statesearch.output import waiting


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def watch(monkeypatch, stream):
    """Show waits at once, and give a function that returns when some words have appeared."""
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setenv("COLUMNS", "200")
    for name in ("SECONDS_BEFORE_SHOWING", "_SECONDS_BETWEEN_REDRAWS", "_SECONDS_BETWEEN_LINES"):
        monkeypatch.setattr(waiting, name, 0.005)

    def until_shown(words):
        deadline = time.monotonic() + 20
        while words not in stream.getvalue():
            assert time.monotonic() < deadline, stream.getvalue()[-300:]
            time.sleep(0.005)

    return until_shown


@pytest.mark.parametrize(
    ("kind", "progress"), [(Terminal, None), (Notebook, None), (io.StringIO, True)]
)
def test_a_search_shows_the_time_left_even_during_one_long_call(monkeypatch, kind, progress):
    until_shown = watch(monkeypatch, stream := kind())

    def f(subset):
        if subset == {0, 5}:
            until_shown(" left; sfs: 6 of 21 scored, best 5")
        return sum(subset)

    ss.maximize(f, 6, "sfs", progress=progress)
    assert stream.getvalue().endswith("\n" if progress else " \r")


@pytest.mark.parametrize(("kind", "progress"), [(Terminal, False), (io.StringIO, None)])
def test_progress_that_is_off_or_unwatched_shows_nothing(monkeypatch, kind, progress):
    watch(monkeypatch, stream := kind())
    ss.maximize(lambda subset: time.sleep(0.02) or 0, 2, progress=progress)
    assert not stream.getvalue()


def test_waits_share_a_line_and_a_very_long_one_advises_once(monkeypatch):
    until_shown = watch(monkeypatch, stream := Terminal())
    with waiting.waiting("folds", total=10**6, advice="use fewer") as folds:
        folds.advance()
        with waiting.waiting("reading a\x1b[2J"):
            until_shown("left; folds: 1 of 1,000,000; reading a\\x1b[2J")
        folds.advance()
        until_shown("folds: 2 of 1,000,000")
    assert stream.getvalue().count("more minutes; use fewer\n") == 1


def test_the_time_left_counts_the_steps_that_follow_the_first(monkeypatch):
    until_shown = watch(monkeypatch, Terminal())
    now = 0
    monkeypatch.setattr(waiting, "time", types.SimpleNamespace(monotonic=lambda: now))
    with waiting.waiting("searches", total=6), waiting.waiting("sfs", status=lambda: ("", 0.5)):
        now = 10
        until_shown("0:01:50 left; searches: 0 of 6; sfs")


def test_a_pause_between_quick_steps_is_no_slow_step(monkeypatch):
    until_shown = watch(monkeypatch, stream := Terminal())
    now = 0
    monkeypatch.setattr(waiting, "time", types.SimpleNamespace(monotonic=lambda: now))
    with waiting.waiting("assessing", advice="use fewer"):
        with waiting.waiting("searches", status=lambda: ("", 0.9)):
            now = 20
        until_shown("0:00:20 so far; assessing")
        assert "use fewer" not in stream.getvalue()
        now = 31
        until_shown("may take many minutes; use fewer")


@pytest.mark.parametrize("door", [ss.select, ss.assess, ss.compare])
def test_a_slow_step_of_unknown_length_brings_a_warning_with_something_quicker(monkeypatch, door):
    until_shown = watch(monkeypatch, stream := Notebook())
    monkeypatch.setattr(waiting, "_SECONDS_OF_A_SLOW_STEP", 0.01)

    class SlowToBind:
        def bind(self, data):
            until_shown("This run may take many minutes; quicker: max_seconds=30\n")
            until_shown("preparing ")
            return len

    door("iris", "sfs", SlowToBind(), max_size=1)
    assert stream.getvalue().count("quicker:") == 1


def test_progress_that_is_off_silences_the_waits_within(monkeypatch):
    watch(monkeypatch, stream := Terminal())
    with waiting.waiting("outer", shown=False), waiting.waiting("inner"):
        time.sleep(0.03)
    assert not stream.getvalue()
