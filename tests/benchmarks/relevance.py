"""False discoveries, power and calibration of `relevance`, where the truth is known."""

import itertools
import time

import numpy as np

import statesearch as ss
from tests.analysis.relevance import designs
from tests.benchmarks.folder import DATA

SEEDS = range(1000, 1020)
BINS = (0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 1.01)
MADELON = (28, 48, 64, 105, 128, 153, 241, 281, 318, 336, 338, 378, 433, 442, 451, 453, 455, 472)
MADELON += (475, 493)


def of_file(name, **keywords):
    """Up to 500 of a real table's columns."""
    X = ss.load(DATA / name, **keywords).X[:1500]
    X = designs.standard(X[:, X.std(axis=0) > 0])
    return lambda rng: X[:, rng.permutation(X.shape[1])[:500]]


def real_designs():
    if not DATA.is_dir():
        return {}
    spectra = of_file("peach.csv", target="Brix")
    return {
        "arcene's columns": designs.design(of_file("arcene.csv.gz"), designs.normal(0.45), 8),
        "peach's spectra": designs.design(spectra, designs.normal(0.2), 3),
        "splice's letters, two classes": designs.design(of_file("dna.tsv.gz"), designs.logistic()),
        "musk's columns, curves": designs.design(
            of_file("musk-clean1.data", ignore=[0]), designs.normal(0.5), 7, curved=True
        ),
    }


def listed(found):
    return {*found.strong, *itertools.chain(*found.groups)}


def run():
    ss.relevance("wine")  # Compiles.
    pairs = []
    print("| Design | False | Power | Size | Shared with another seed | Seconds |")
    for name, design in (designs.WITH_EFFECTS | real_designs()).items():
        rows = []
        for seed in SEEDS:
            data, needed = design(np.random.default_rng(seed))
            start = time.process_time()
            found = ss.relevance(data, n_jobs=1)
            seconds = time.process_time() - start
            ours, shared = listed(found), np.nan
            if seed in SEEDS[:5]:
                other = listed(ss.relevance(data, seed=1, n_jobs=1))
                shared = len(ours & other) / len(ours | other) if ours | other else 1
            size = len(ours) / (len(found.strong) + len(found.groups)) if ours else np.nan
            rows.append([*designs.judged(found, needed), size, shared, seconds])
            pairs += [(chance, each in needed) for each, chance in found.probabilities.items()]
        print(f"| {name} |", *(f"{each:.2f} |" for each in np.nanmean(rows, axis=0)), flush=True)

    print("\n| Noise | Tables with a discovery | With a weak feature |")
    for name, design in designs.NOISE.items():
        found = [ss.relevance(design(np.random.default_rng(seed))[0], n_jobs=1) for seed in SEEDS]
        counts = np.sum([[bool(listed(each)), bool(each.weak)] for each in found], axis=0)
        print(f"| {name} | {counts[0]} of {len(SEEDS)} | {counts[1]} |", flush=True)

    print("\n| Probability | Features | Their mean | Share that is needed |")
    chances, truths = np.array(pairs).T
    for low, high in itertools.pairwise(BINS):
        own = (low <= chances) & (chances < high)
        figures = f"{own.sum()} | {chances[own].mean():.2f} | {truths[own].mean():.2f}"
        print(f"| {low} to {min(high, 1)} | {figures} |")

    if DATA.is_dir():
        found = ss.relevance(data := ss.load(DATA / "madelon.csv.gz"))
        named, relevant = listed(found) | set(found.weak), {data.feature_names[j] for j in MADELON}
        print(f"\nmadelon: {len(named & relevant)} of 20, and {len(named - relevant)} others")
