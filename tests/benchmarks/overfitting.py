"""Every strategy's own score beside its held-out score, over twelve real tables."""

import numpy as np

import statesearch as ss
from statesearch.plugins import registry
from tests.benchmarks.folder import DATA

EXAMPLES = ["wine", "breast-cancer", "diabetes", "digits"]
FILES = ["sonar", "ionosphere", "vote", "soybean", "credit-g", "spambase", "splice"]
MOST_ROWS = 400
BUDGET = 2500  # Enough for sbs to get through the 64 features of digits.
EVALUATOR = "knn:k=5"


def tables():
    whole = {name: ss.load(name) for name in EXAMPLES}
    whole |= {name: ss.load(DATA / f"{name}.arff") for name in FILES}
    whole["insurance"] = ss.load(DATA / "insurance.csv", target="charges")
    rng = np.random.default_rng(0)
    return {
        name: data.take_rows(np.sort(rng.permutation(data.n_rows)[:MOST_ROWS]))
        for name, data in whole.items()
    }


def run():
    names = [each.name for each in registry.installed("strategy") if each.package == "statesearch"]
    names.remove("branch-and-bound")  # It needs a monotone evaluator.
    methods = {
        name: {"strategy": name, "evaluator": EVALUATOR, "max_evaluations": BUDGET}
        for name in names
    }
    found = ss.benchmark(tables(), methods)
    own, held_out = found.means("own_score").mean(axis=0), found.means()
    # Each table's general level is taken out, so that the error is that of a comparison.
    leads = held_out - held_out.mean(axis=1, keepdims=True)
    errors = leads.std(axis=0, ddof=1) / np.sqrt(len(leads))
    sizes, counts = (found.means(figure).mean(axis=0) for figure in ("size", "n_evaluations"))
    ranks = found.ranks()
    print("| Strategy | Own score | Held-out score | Mean rank | Features | Subsets scored |")
    print("|---|--:|--:|--:|--:|--:|")
    for at in np.argsort(-own):
        name = found.methods[at]
        print(
            f"| `{name}` | {own[at]:.3f} | {held_out[:, at].mean():.3f} ± {errors[at]:.3f} "
            f"| {ranks[name]:.1f} | {sizes[at]:.1f} | {counts[at]:,.0f} |"
        )
    print("", *found.explain(), sep="\n")
