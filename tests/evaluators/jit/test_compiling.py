"""Kernels are compiled once, say so, and are never stale."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
from numba.core import event

from statesearch.evaluators.jit.compiling import kernel
from statesearch.machine.deadline import clock

CALLEE = """
from statesearch.evaluators.jit.compiling import inlined
@inlined
def step(x):
    return x + {}
"""
PROGRAM = """
import logging, sys
logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(name)s: %(message)s")
from statesearch.evaluators.jit.compiling import kernel, lean_kernel
from callee import step
from constants import FACTOR
@kernel
def first(x):
    return step(x) * FACTOR
@lean_kernel
def second(x):
    return -x
print(second(first(1)))
"""


def run(folder, added, factor, cache):
    (folder / "callee.py").write_text(CALLEE.format(added))
    (folder / "constants.py").write_text(f"FACTOR = {factor}")
    (folder / "program.py").write_text(PROGRAM)
    homes = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(cache))
    command = [sys.executable, "-B", folder / "program.py"]
    return subprocess.check_output(command, env=os.environ | homes, text=True).splitlines()


def test_only_a_first_run_or_an_edit_in_any_file_compiles(tmp_path):
    notice = "statesearch: compiling the fast kernels for this CPU; this happens once"
    assert run(tmp_path, 1, 2, tmp_path / "cache") == [notice, "-4"]
    assert run(tmp_path, 1, 2, tmp_path / "cache") == ["-4"]
    assert run(tmp_path, 2, 2, tmp_path / "cache") == [notice, "-6"]
    assert run(tmp_path, 2, 3, tmp_path / "cache") == [notice, "-9"]


def test_it_works_where_no_cache_folder_can_be_written(tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.write_text("A file in the folder's place stops even the administrator.")
    notice, answer = run(tmp_path, 1, 2, blocked)
    assert "set NUMBA_CACHE_DIR" in notice
    assert answer == "-4"


def test_a_torn_cache_is_compiled_again(tmp_path):
    run(tmp_path, 1, 2, tmp_path / "cache")
    (index,), (code,) = tmp_path.rglob("*first*.nbi"), tmp_path.rglob("*second*.nbc")
    index.write_bytes(index.read_bytes()[:40])
    whole = code.read_bytes()
    code.write_bytes(whole[:600] + bytes(1000) + whole[1600:])
    assert run(tmp_path, 1, 2, tmp_path / "cache")[-1] == "-4"
    assert run(tmp_path, 1, 2, tmp_path / "cache") == ["-4"]


def test_compiling_is_off_the_clock_when_several_threads_ask_for_one_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    readings = []

    class Listener(event.Listener):
        def on_start(self, _):
            readings.append(clock.now())

        on_end = on_start

    @kernel
    def double(x):
        return 2 * x

    with event.install_listener("numba:run_pass", Listener()), ThreadPoolExecutor(4) as threads:
        assert list(threads.map(double, range(4))) == [0, 2, 4, 6]
    assert len(set(readings)) == 1
    assert clock.now() > readings[0]
