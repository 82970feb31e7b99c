import itertools
from pathlib import Path


def test_the_correlated_xor_is_sorted_with_its_witnesses(command):
    bits = itertools.product([0, 1], repeat=3)
    rows = "".join(f"{a},{b},{c},{1 - b},{1 - c},{a ^ b}\n" for a, b, c in bits)
    Path("xor.csv").write_text("X1,X2,X3,X4,X5,Y\n" + rows)
    printed = command("relevance", "xor.csv", "--json")
    assert printed["strong"] == ["X1"]
    assert printed["weak"] == ["X2", "X4"]
    assert printed["irrelevant"] == ["X3", "X5"]
    witness = {"given": {"X1": "0"}, "value": "0", "label": "0", "before": 0.5, "after": 1}
    assert printed["witnesses"]["X2"] == witness
    assert "X2=0 moves P(Y=0) from 0.5 to 1, given X1=0" in command("relevance", "xor.csv").out


def test_a_sample_is_called_one_unless_it_is_declared_exact(command):
    out, err = command("relevance", "corral")
    assert "undecided" in out
    assert "look like a sample" in err
    assert command("relevance", "corral", "--exact", "--json")["undecided"] == []


def test_any_table_gets_probabilities_and_a_plot(command):
    out, _ = command("relevance", "diabetes", "--required", "sex", "--plot", "found.svg")
    assert out.splitlines()[0].split() == ["relevance", "probability", "feature"]
    assert ["strong", "1.00", "bmi"] in [line.split() for line in out.splitlines()]
    assert "sex" not in out
    assert "bmi" in Path("found.svg").read_text()
    printed = command(
        "relevance", "diabetes", "--fdr", "0.01", "--excluded", "bmi", "--json", "--no-progress"
    )
    assert (printed["fdr"], len(printed["probabilities"])) == (0.01, 9)


def test_a_rate_in_percent_is_refused(command):
    assert "between 0 and 1" in command("relevance", "wine", "--fdr", "10", status=2).err
