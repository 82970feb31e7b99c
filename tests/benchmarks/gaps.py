"""Every strategy's gap to the exact optimum, and the subsets that it scored, as a Markdown table.

Run it with `python -m tests.benchmarks gaps`.
"""

import statesearch as ss
from statesearch.plugins import registry
from tests.benchmarks.folder import DATA

SONAR = DATA / "sonar.arff"
FEATURES = 20
SEEDS = 10
SEEDED = ["annealing", "genetic", "nsga2", "pso", "random"]
NO_LIMIT = 2**FEATURES


def tables():
    yield "wine", ss.load("wine")
    yield "breast-cancer", ss.load("breast-cancer").take_features(range(FEATURES))
    if SONAR.exists():
        yield "sonar", ss.load(SONAR).take_features(range(FEATURES))
    else:
        print(f"Sonar is left out: {SONAR} is absent.\n")


def column(data, names, evaluator, **keywords):
    """The optimum, and each strategy's gap in percent of it with the subsets scored."""
    keywords |= {"max_evaluations": NO_LIMIT}
    fixed = ss.compare(data, [name for name in names if name not in SEEDED], evaluator, **keywords)
    seeded = ss.compare(data, SEEDED, evaluator, seeds=SEEDS, **keywords)
    optimum = fixed.optima[evaluator]
    return optimum, {
        each.strategy: (100 * (optimum - each.score) / optimum, each.n_evaluations)
        for each in fixed.standings + seeded.standings
    }


def cell(found):
    if found is None:
        return "refuses"
    gap, count = found
    return f"{'0' if gap < 1e-9 else f'{gap:.2f}'} ({count:,.0f})"


def run() -> None:
    names = [each.name for each in registry.installed("strategy") if each.package == "statesearch"]
    loaded = dict(tables())
    columns = {f"{name}, `knn`": column(data, names, "knn") for name, data in loaded.items()}
    for name, data in loaded.items():
        size = data.n_features // 2
        columns[f"{name}, `distance`, {size}"] = column(data, names, "distance", size=size)

    def mean_cost(name):
        counts = [cells[name][1] for _, cells in columns.values() if name in cells]
        return sum(counts) / len(counts)

    print("| Strategy |", " | ".join(columns), "|")
    print("|---|" + "--:|" * len(columns))
    print("| The optimum |", " | ".join(f"{top:.4f}" for top, _ in columns.values()), "|")
    for name in sorted(names, key=mean_cost):
        print(f"| `{name}` |", " | ".join(cell(c.get(name)) for _, c in columns.values()), "|")
