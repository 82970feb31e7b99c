from pathlib import Path

import pytest

from statesearch.output import waiting


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--min-size 3 --max-size 2", "--min-size 3 is above --max-size 2"),
        ("--size 9", "--size 9 cannot be met: there are only 4 features"),
        ("--n-jobs 0", "--n-jobs cannot be 0"),
        ("--max-seconds 9 --journal j", "from --max-seconds than earlier ones"),
        ("--required max_size", 'no feature "max_size"'),
        ("--decimal x", "decimal (--decimal) must be"),
        ("--strategy max_size.py:Own", "no file max_size.py"),
    ],
)
def test_an_error_names_flags_and_leaves_the_users_words(command, flags, said):
    assert said in command("compare", "iris", *flags.split(), status=2).err


@pytest.mark.parametrize("name", ["compare", "benchmark"])
def test_a_long_run_advises_a_flag(command, monkeypatch, name):
    for constant in ("SECONDS_BEFORE_SHOWING", "_SECONDS_OF_A_SLOW_STEP"):
        monkeypatch.setattr(waiting, constant, 0.0)
    Path("slow.py").write_text(SLOW)
    printed = command(name, "iris", "--strategy", "slow.py:UntilAdvised")
    assert "; quicker: --max-seconds 30\n" in printed.err


SLOW = """
import sys, time

class UntilAdvised:
    def run(self, search):
        for _ in range(1000):
            if "quicker" not in sys.stderr.getvalue():
                time.sleep(0.01)
        search.evaluate([0])
"""
