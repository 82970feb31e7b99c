"""`knn` beside the best scikit-learn loop, engine included, with each answer held to the twin.

Run it with `python -m tests.benchmarks.knn [NAME ...]`, where a name is a case, a variant, a
route or a table; by default, all but `billion`.
"""

import collections
import functools
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np
import scipy.sparse
from sklearn.datasets import load_digits, make_classification
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import statesearch as ss
from statesearch.evaluators.knn import Knn
from statesearch.machine.cores import count_cores
from tests.benchmarks.filters import JAR, fastest, write_arff
from tests.benchmarks.folder import DATA
from tests.peers import working_mlxtend


class Case(NamedTuple):
    source: str
    strategy: str
    size: int  # Where SFS stops, and where swaps are tried.
    repeats: int


CASES = {
    "breast-cancer": Case("breast-cancer", "sfs", 10, 30),
    "madelon": Case("madelon.csv.gz", "sfs", 20, 3),
    "arcene": Case("arcene.csv.gz", "sfs", 20, 3),
    "spambase": Case("spambase.arff", "sfs", 15, 3),
    "dna": Case("dna.tsv.gz", "sfs", 15, 3),
    "tall": Case("20000x50", "sfs", 10, 1),
    "sonar": Case("sonar.arff", "sbs", 30, 20),
    "exhaustive": Case("breast-cancer:24", "exhaustive", 0, 1),
}
# Other shapes of work: the table, k and the search.
ROUTES = {
    "genetic-digits": ("digits", 1, {"strategy": "genetic", "max_evaluations": 2000}),
    "annealing-digits": ("digits", 1, {"strategy": "annealing", "max_evaluations": 2000}),
    "genetic-madelon": ("madelon.csv.gz", 1, {"strategy": "genetic", "max_evaluations": 2000}),
    "ties": ("spambase.arff:13", 1, {"strategy": "exhaustive"}),
    "taller": ("100000x30:8", 1, {"strategy": "sfs", "max_size": 6}),
    "large-k": ("madelon.csv.gz", 17, {"strategy": "sfs", "max_size": 20}),
    "sparse": ("PCMAC.npz", 11, {"strategy": "sfs", "max_size": 25}),
    "sparse-regression": ("PCMAC.npz:numeric", 11, {"strategy": "sfs", "max_size": 25}),
}
VARIANTS = ("k=1", "k=5", "regression", "swaps")
HEURISTICS = ("ranking", "sfs", "sbs", "gsfs", "add-remove", "hill-climbing", "best-first")
HEURISTICS += ("sffs", "sbfs", "beam", "annealing", "genetic", "random")
HEURISTICS += ("gsbs", "generalized-add-remove", "oscillating")


@functools.cache
def load(source):
    """A data set, or None if its file is absent. After a colon comes a count or a variant."""
    name, _, detail = source.partition(":")
    if shape := re.fullmatch(r"(\d+)x(\d+)", name):
        informative = int(detail or 10)
        X, y = make_classification(
            *map(int, shape.groups()), n_informative=informative, random_state=0
        )
        return ss.load(X, target=y)
    if name == "digits":
        X, y = load_digits(return_X_y=True)
        return ss.load(X, target=y)
    if name.endswith(".npz"):
        if not (path := DATA / name).exists():
            return None
        with np.load(path) as arrays:
            data = ss.load(arrays["X"].astype(float), target=arrays["y"].astype(int))
        return attrs.evolve(data, y=data.y * 1.0, classes=(), metric="r2") if detail else data
    if "." in name and not (DATA / name).exists():
        return None
    data = ss.load(DATA / name if "." in name else name)
    return data.take_features(range(int(detail))) if detail else data


def as_regression(data):
    """The class's number, with noise."""
    y = data.y + np.random.default_rng(0).normal(scale=0.3, size=data.n_rows)
    return attrs.evolve(data, y=y, classes=(), metric="r2")


def standardized(data):
    deviations = data.X.std(axis=0, ddof=1)
    return (data.X - data.X.mean(axis=0)) / np.where(deviations > 0, deviations, 1)


def loop_seconds(data, k, result, exhaustive):
    """What scikit-learn would take for the result's subsets, timed on a sample of some sizes."""
    Z, rng = standardized(data), np.random.default_rng(0)
    model = KNeighborsClassifier if data.classes else KNeighborsRegressor
    by_size = collections.defaultdict(list)
    for state in result.states:
        by_size[len(state.subset)].append(state.subset)
    counts = {size: len(subsets) for size, subsets in by_size.items()}
    if exhaustive:
        counts = {size: math.comb(data.n_features, size) for size in range(1, data.n_features + 1)}
        by_size = {
            size: [rng.permutation(data.n_features)[:size] for _ in "1234"] for size in counts
        }

    def once(subset, settings):
        X, learner = np.ascontiguousarray(Z[:, list(subset)]), model(k, **settings)
        return fastest(lambda: learner.fit(X, data.y).score(None, data.y), 1)[0]

    trees = [{"algorithm": "kd_tree", "n_jobs": n_jobs} for n_jobs in (None, -1)]
    choices, sizes, seconds = [{"algorithm": "brute"}, *trees], sorted(counts), []
    if data.n_rows > 50_000:  # One try of brute force would outlast all the rest.
        choices = trees
    timed = sorted({sizes[round(at)] for at in np.geomspace(1, len(sizes), 8) - 1})
    for size in timed:
        sample = [by_size[size][i] for i in rng.integers(len(by_size[size]), size=12)]
        tries = 1 if data.n_rows > 10_000 else 3
        probes = [min(once(sample[0], each) for _ in range(tries)) for each in choices]
        best = choices[np.argmin(probes)]
        sample = sample[1 : 1 + int(0.03 / min(probes))]
        times = [min(once(subset, best) for _ in range(3)) for subset in sample]
        seconds.append(np.mean([min(probes), *times]))
        if best == {"algorithm": "brute"}:  # A tree that is far behind only falls further.
            choices = [each for each, t in zip(choices, probes, strict=True) if t < 3 * probes[0]]
    return float(np.interp(sizes, timed, seconds) @ [counts[size] for size in sizes])


def check(data, evaluator, result):
    """The answer, and on smaller tables some other states, must have the twin's very scores."""
    twin, states = evaluator.twin(data), [ss.State(ss.Subset(result.indices), result.score)]
    n_others = min(20, 30_000_000 // data.n_rows**2)
    states += [
        result.states[i] for i in np.linspace(0, len(result.states) - 1, n_others, dtype=int)
    ]
    if data.n_rows > 20_000:  # The twin would take many minutes, so another kernel stands in.
        twin = evaluator.bind(data)
    for state in states:
        if twin(state.subset) != state.score:
            raise AssertionError(f"{state} differs from the twin's {twin(state.subset)}")


def search(case, variant):
    """The data, the evaluator, and a function that runs the search."""
    data = as_regression(load(case.source)) if variant == "regression" else load(case.source)
    evaluator = Knn(k=5 if variant == "k=5" else 1)
    settings = {"strategy": case.strategy}
    if case.strategy == "sfs":
        settings["max_size"] = case.size
    if variant == "swaps":
        start = ss.select(data, evaluator=evaluator, **settings).by_size[case.size].subset
        settings = {"strategy": "hill-climbing:operators=swap", "start": start, "size": case.size}
    return data, evaluator, functools.partial(ss.select, data, evaluator=evaluator, **settings)


def heading(*columns):
    print("", "| " + " | ".join(columns) + " |", "|---" * len(columns) + "|", sep="\n")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ratios(cases, variants):
    heading("Work", "Variant", "Subsets", "Loop, s", "Ours, s", "Ratio")
    for name in cases:
        case, exhaustive = CASES[name], CASES[name].strategy == "exhaustive"
        if load(case.source) is None:
            row(name, f"skipped: {case.source} is absent", *[""] * 4)
            continue
        for variant in variants:
            if exhaustive and variant == "swaps":
                continue
            data, evaluator, work = search(case, variant)
            work(**({"max_evaluations": 200_000} if exhaustive else {}))
            seconds, result = fastest(work, case.repeats)
            check(data, evaluator, result)
            loop = loop_seconds(data, evaluator.k, result, exhaustive)
            times = (f"{loop:,.2f}", f"{seconds:.4g}", f"{loop / seconds:,.0f}x")
            row(f"{name}, {case.strategy}", variant, f"{result.n_evaluations:,}", *times)


def routes(names=ROUTES):
    heading("Work", "k", "Subsets", "Loop, s", "Ours, s", "Ratio")
    for name in names:
        source, k, settings = ROUTES[name]
        if (data := load(source)) is None:
            row(name, f"skipped: {source} is absent", *[""] * 4)
            continue
        work = functools.partial(ss.select, evaluator=Knn(k=k), **settings)
        seconds, result = fastest(functools.partial(work, data), 3)
        check(data, Knn(k=k), result)
        loop = loop_seconds(data, k, result, exhaustive=False)
        times = (f"{loop:,.2f}", f"{seconds:.4g}", f"{loop / seconds:,.0f}x")
        row(name, k, f"{result.n_evaluations:,}", *times)


def peers():
    from mlxtend.feature_selection import SequentialFeatureSelector as MlxtendSelector
    from sklearn.feature_selection import SequentialFeatureSelector
    from sklearn.model_selection import LeaveOneOut

    data, evaluator, work = search(Case("wine", "sfs", 6, 0), "k=1")
    Z, model, folds = standardized(data), KNeighborsClassifier(1), LeaveOneOut()
    ours, result = fastest(work, 20)
    check(data, evaluator, result)

    def report(name, seconds, positions):
        row(name, f"{seconds:.4g}", f"{seconds / ours:,.0f}x", " ".join(map(str, positions)))

    heading("SFS to 6 on wine", "Seconds", "Ratio", "Positions")
    report("statesearch", ours, result.by_size[6].subset)
    report("scikit-learn loop", loop_seconds(data, 1, result, exhaustive=False), "")
    with working_mlxtend():
        seconds, fitted = fastest(lambda: MlxtendSelector(model, 6, cv=folds).fit(Z, data.y), 1)
    report("mlxtend", seconds, fitted.k_feature_idx_)
    selector = SequentialFeatureSelector(model, n_features_to_select=6, cv=folds)
    seconds, fitted = fastest(lambda: selector.fit(Z, data.y), 1)
    report("scikit-learn's selector", seconds, fitted.get_support(indices=True))
    if shutil.which("java") and JAR.exists():
        with tempfile.TemporaryDirectory() as folder:
            write_arff(data, path := Path(folder, "wine.arff"))
            command = ["java", "-cp", JAR, "weka.attributeSelection.WrapperSubsetEval", "-i", path]
            command += ["-B", "weka.classifiers.lazy.IBk", "-F", str(data.n_rows), "-T", "1"]
            command += ["-s", "weka.attributeSelection.GreedyStepwise"]
            seconds, text = fastest(lambda: subprocess.check_output(command, text=True), 2)
        chosen = re.search(r"Selected attributes: ([\d,]+)", text)[1].split(",")
        report("Weka, whole run, to its own stop", seconds, [int(each) - 1 for each in chosen])


def cores():
    heading("Work", "One core, s", f"{count_cores()} cores, s", "Gain", "CPU burnt")
    for source, settings in [
        ("100000x30:8", {"strategy": "sfs", "max_size": 6}),
        ("breast-cancer:25", {"strategy": "exhaustive"}),
    ]:
        work = functools.partial(ss.select, load(source), evaluator="knn", **settings)
        work()
        runs = []
        for n_jobs in 1, None:
            began = time.process_time()
            seconds, result = fastest(functools.partial(work, n_jobs=n_jobs), 1)
            runs.append((seconds, time.process_time() - began, (result.indices, result.score)))
        (one, cpu_of_one, answer), (every, cpu, same) = runs
        if answer != same:
            raise AssertionError(f"{answer} on one core, but {same} on all")
        gains = f"{one / every:.1f}x", f"{cpu / cpu_of_one:.1f}x"
        row(f"{source}, {settings['strategy']}", f"{one:.3g}", f"{every:.3g}", *gains)


def first_run():
    def seconds(*arguments, cache=""):
        command, env = [sys.executable, *arguments], os.environ | {"NUMBA_CACHE_DIR": cache}
        return fastest(
            lambda: subprocess.run(command, env=env, capture_output=True, check=True), 1
        )[0]

    unit = min(seconds("-c", "import mlxtend.feature_selection") for _ in range(3))
    heading("Command", "First run, s", "Second, s", f"Difference, in imports of {unit:.2f} s")
    for name, flags in [
        ("sonar.arff", "--strategy sffs"),
        ("madelon.csv.gz", "--strategy sfs --max-size 20"),
        ("madelon.csv.gz", ""),
        ("spambase.arff", "--strategy sfs --evaluator logistic --max-size 10"),
    ]:
        if (DATA / name).exists():
            command = ["-m", "statesearch", "select", DATA / name, *flags.split()]
            with tempfile.TemporaryDirectory() as cache:
                first, second = (seconds(*command, cache=cache) for _ in range(2))
            row(
                f"{name}, {flags}",
                f"{first:.1f}",
                f"{second:.1f}",
                f"{(first - second) / unit:.1f}",
            )


def sparse():
    """Each row holds about 40 words, a few of them common."""
    heading("SFS to 5 on word counts", "Stored", "Seconds", "Peak, MB")
    for shape in (2000, 10_000), (20_000, 10_000), (2000, 100_000):
        rng, rows = np.random.default_rng(0), np.repeat(np.arange(shape[0]), 40)
        words = (shape[1] ** rng.random(len(rows))).astype(int)
        X = scipy.sparse.csc_array((np.ones(len(rows)), (rows, words)), shape)
        y = X[:, 20:40].sum(axis=1) + rng.normal(size=shape[0]) > 2.5
        work = functools.partial(ss.select, ss.load(X, target=y), "sfs", "knn", max_size=5)
        seconds, _ = fastest(work, 2)
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(f"{shape[0]:,} x {shape[1]:,}", f"{X.nnz:,}", f"{seconds:.2f}", f"{peak / 1e6:.0f}")


def run_billion() -> None:
    """The best of all subsets of breast-cancer, and how far each heuristic falls short."""
    data, evaluator = load("breast-cancer"), Knn()
    ss.select(data, strategy="exhaustive", max_evaluations=200_000)
    heading("Strategy", "Subsets", "Seconds", "Features", "Score", "Rows short", "Optimal")
    optimum = None
    for strategy in ("exhaustive", *HEURISTICS):
        seconds, result = fastest(functools.partial(ss.select, data, strategy, evaluator), 1)
        check(data, evaluator, result)
        optimum = optimum or result
        short = (optimum.score - result.score) * data.n_rows
        found = (len(result.indices), f"{result.score:.4f}", f"{short:.0f}", result.optimal)
        row(strategy, f"{result.n_evaluations:,}", f"{seconds:.3g}", *found)
    print(f"\nThe optimum is at positions {', '.join(map(str, optimum.indices))}.")


TABLES = {
    "routes": routes,
    "peers": peers,
    "cores": cores,
    "first-run": first_run,
    "sparse-growth": sparse,
}


def run() -> None:
    """Every table but the billion's."""
    ratios(CASES, VARIANTS)
    for print_table in TABLES.values():
        print_table()


def main(names):
    tables = {**TABLES, "billion": run_billion}
    if unknown := set(names) - {*CASES, *VARIANTS, *ROUTES, *tables}:
        sys.exit(
            f"no {min(unknown)}; choose from {', '.join([*CASES, *VARIANTS, *ROUTES, *tables])}"
        )
    cases, variants = [n for n in CASES if n in names], [n for n in VARIANTS if n in names]
    if cases or variants:
        ratios(cases or CASES, variants or VARIANTS)
    if some_routes := [name for name in ROUTES if name in names]:
        routes(some_routes)
    for name in tables.keys() & names:
        tables[name]()
    if not names:
        run()


if __name__ == "__main__":
    main(sys.argv[1:])
