import contextlib
import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import portalocker
import pytest

import statesearch as ss
from tests.landscapes import Landscape, trace

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.fixture
def journal(tmp_path):
    path = tmp_path / "scores.journal"
    ss.maximize(Landscape(6, 0), 6, "sfs", journal=path)
    return path


@contextlib.contextmanager
def refused(path, message):
    before = path.read_bytes()
    with pytest.raises(ss.StateSearchError, match=message):
        yield
    assert path.read_bytes() == before


def test_another_strategy_under_other_constraints_reuses_the_scores(journal):
    known = {tuple(state.subset) for state in ss.maximize(Landscape(6, 0), 6, "sfs").states}
    f, keywords = Landscape(6, 0), {"required": 2, "penalty": 0.1}
    result = ss.maximize(f, 6, "exhaustive", journal=journal, **keywords)
    assert trace(result) == trace(ss.maximize(Landscape(6, 0), 6, "exhaustive", **keywords))
    assert not known & set(f.calls[2:])
    assert len(f.calls) < result.n_evaluations


def test_a_journal_cut_at_any_byte_resumes_to_the_same_file(journal):
    whole = journal.read_bytes()
    for length in range(0, len(whole), 7):
        journal.write_bytes(whole[:length])
        ss.maximize(Landscape(6, 0), 6, "sfs", journal=journal)
        again = Landscape(6, 0)
        ss.maximize(again, 6, "sfs", journal=journal)
        assert len(again.calls) == 2
        assert journal.read_bytes().startswith(whole[: whole.rfind(b"\n", 0, length) + 1])


def test_a_changed_digit_is_refused(journal):
    journal.write_bytes(journal.read_bytes().replace(b'"flips":[0,', b'"flips":[1,', 1))
    with refused(journal, "damaged at line 2"):
        ss.maximize(Landscape(6, 0), 6, journal=journal)


def test_another_function_is_refused(journal):
    journal.write_bytes(journal.read_bytes() + b'["torn')
    with refused(journal, "another evaluator"):
        ss.maximize(lambda subset: 99, 6, journal=journal)
    with refused(journal, "another number of features"):
        ss.maximize(Landscape(7, 0), 7, journal=journal)


def test_other_data_and_other_options_are_refused(tmp_path):
    path, iris = tmp_path / "journal", ss.load("iris")
    first = ss.select(iris, evaluator="knn", journal=path)
    assert trace(ss.select(iris, evaluator="knn:k=1", journal=path)) == trace(first)
    with refused(path, "other data"):
        ss.select(iris.take_rows(slice(1, None)), evaluator="knn", journal=path)
    with refused(path, 'another evaluator.* give evaluator="knn"'):
        ss.select(iris, evaluator="knn:k=3", journal=path)


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", b"notes", b"[1]\n", b"\xff\x00", b'{"a":1}\n'])
def test_a_file_that_is_no_journal_is_refused(journal, content):
    journal.write_bytes(content)
    with refused(journal, "not a statesearch journal"):
        ss.maximize(sum, 6, journal=journal)


def test_a_later_format_is_refused(journal):
    journal.write_bytes(journal.read_bytes().replace(b'"version":2', b'"version":3'))
    with refused(journal, "version 3"):
        ss.maximize(Landscape(6, 0), 6, journal=journal)


def test_a_journal_of_format_1_opens(tmp_path):
    path = tmp_path / "journal"
    path.write_bytes((Path(__file__).parents[2] / "released" / "wine-v1.journal").read_bytes())
    before = path.read_bytes()
    assert ss.select("wine", "sfs", max_size=3, journal=path).score == 172 / 178
    assert path.read_bytes() == before


def python(code, *arguments):
    command = [sys.executable, "-c", f"import os, sys, time, statesearch as ss\n{code}", *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@posix
def test_a_journal_in_use_is_refused_and_a_kill_in_mid_batch_loses_no_finished_score(tmp_path):
    path = tmp_path / "journal"
    code = """
def f(subset):
    if subset == {3, 5}:
        print(flush=True)
        sys.stdin.read()
    time.sleep(0.06)
    return sum(subset)
ss.maximize(f, 6, "sfs", journal=sys.argv[1])"""
    with python(code, path) as writer:
        writer.stdout.readline()
        with refused(path, "in use"):
            ss.maximize(sum, 6, journal=path)
        writer.kill()
    assert writer.returncode == -signal.SIGKILL

    calls = []
    resumed = ss.maximize(lambda s: calls.append(s) or sum(s), 6, "sfs", journal=path)
    assert trace(resumed) == trace(ss.maximize(sum, 6, "sfs"))
    assert calls[2] == {3, 5}


@posix
def test_a_full_disk_is_an_error_that_loses_nothing_written(tmp_path):
    path = tmp_path / "journal"
    code = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))
try:
    ss.maximize(sum, 12, "sfs", journal=sys.argv[1])
except ss.FileError as error:
    print(error.result.n_evaluations, error)"""
    count, message = python(code, path).communicate()[0].split(maxsplit=1)
    assert "cannot write to the journal" in message
    assert path.read_bytes().endswith(b"]\n")

    calls = []
    resumed = ss.maximize(lambda s: calls.append(s) or sum(s), 12, "sfs", journal=path)
    assert len(calls) - 2 == resumed.n_evaluations - int(count)


def test_a_file_system_without_locks_is_not_in_use(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise portalocker.LockException(OSError(errno.ENOLCK, "No locks available"))

    monkeypatch.setattr(portalocker, "lock", refuse)
    ss.maximize(sum, 3, journal=tmp_path / "journal")
    assert len((tmp_path / "journal").read_text().splitlines()) > 1


@pytest.mark.parametrize(("drift", "resumes"), [(5e-7, True), (5e-6, False)])
def test_the_spot_check_allows_the_declared_tolerance(drift, resumes, tmp_path):
    def drifted(subset):
        return sum(subset) / 10 + drift

    drifted.traits = ss.Traits(tolerance=1e-6)
    ss.maximize(lambda subset: sum(subset) / 10, 3, journal=tmp_path / "journal")
    with contextlib.nullcontext() if resumes else pytest.raises(ss.DataError, match="another"):
        assert ss.maximize(drifted, 3, journal=tmp_path / "journal").score == 0.3


def test_a_journal_of_another_estimator_is_refused_with_advice_that_can_be_followed(tmp_path):
    from sklearn.naive_bayes import GaussianNB

    same = {"size": 1, "journal": tmp_path / "journal"}
    ss.select("iris", "sfs", ss.Wrapper(GaussianNB(), scoring="f1_macro"), **same)
    with pytest.raises(ss.JournalError, match="give the estimator, cv and scoring that wrote it"):
        ss.select("iris", "sfs", GaussianNB(), **same)
