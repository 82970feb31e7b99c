"""The engine's own cost, its memory, two workers against one, and start-up."""

import gc
import random
import subprocess
import sys
import timeit

import statesearch as ss

SEARCHES = [
    ("exhaustive", 18, {}),
    ("sfs", 2000, {"max_size": 20}),
    ("sfs", 300, {}),
    ("gsfs", 60, {}),
    ("sbs", 100, {}),
    ("best-first:patience=none", 200, {"max_evaluations": 200_000}),
    ("best-first:patience=none", 30, {"max_evaluations": 200_000}),
    ("annealing:steps=20000", 30, {}),
]


def fastest(work, repeats=3):
    return min(timeit.repeat(work, "gc.enable()", number=1, repeat=repeats, globals={"gc": gc}))


def own_cost():
    def empty():
        pass

    call = min(timeit.repeat("empty()", globals={"empty": empty}, number=10**6)) / 10**6
    print(f"An empty function call takes {call * 1e9:.0f} ns.\n")
    print("| Search, with a trivial `f` | Features | States | Empty calls a state |")
    print("|---|---:|---:|---:|")
    for strategy, n_features, keywords in SEARCHES:

        def search(strategy=strategy, n_features=n_features, keywords=keywords):
            draw = random.Random(0).random
            return ss.maximize(lambda subset: draw(), n_features, strategy, **keywords)

        count = search().n_evaluations
        print(
            f"| `{strategy}` | {n_features:,} | {count:,} | {fastest(search) / count / call:.0f} |"
        )


class InOnePass:
    """A scorer that costs next to nothing, by the route that the built-in evaluators take."""

    def __call__(self, subset):
        return 0.0

    def score_added(self, base, features):
        return features * 0.5

    score_removed = score_added


def batches():
    def microseconds(n_features, strategy):
        return 1e6 * fastest(lambda: ss.maximize(InOnePass(), n_features, strategy), 200)

    fixed = microseconds(1, "sfs")
    print(f"\nA search of one subset takes {fixed:.0f} microseconds. Each further batch takes:")
    for strategy, n_features in (("sfs", 30), ("sbs", 60)):
        each = (microseconds(n_features, strategy) - fixed) / (n_features - 1)
        print(f"{each:.0f} in `{strategy}` on {n_features} features")


def peak_megabytes(call):
    # VmHWM starts afresh in a new program, unlike ru_maxrss, which inherits its parent's.
    code = f"import statesearch as ss, random; ss.{call}; print(open('/proc/self/status').read())"
    status = subprocess.check_output([sys.executable, "-c", code], text=True)
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def memory():
    f = "lambda subset: random.random()"
    print("\n| Search | Peak memory of the process |\n|---|---:|")
    for strategy in ("exhaustive", "best-first:patience=none", "random:draws=none"):
        peak = peak_megabytes(f"maximize({f}, 30, {strategy!r}, max_evaluations=10**6)")
        print(f"| A million states of 30 features, `{strategy}` | {peak:.0f} MB |")
    for n in (22, 25):
        peak = peak_megabytes(f"maximize({f}, {n}, 'exhaustive')")
        print(f"| All {2**n - 1:,} subsets of {n} features | {peak:.0f} MB |")


def two_workers():
    from sklearn.ensemble import RandomForestClassifier

    data, forest = ss.load("breast-cancer"), RandomForestClassifier(30, random_state=0)
    ss.select(data, "sfs", forest, max_evaluations=4, n_jobs=2)  # Starts the workers.
    one, two = (
        fastest(lambda n=n: ss.select(data, "sfs", forest, max_size=2, n_jobs=n), 2) for n in (1, 2)
    )
    print(f"\nA forest, SFS to 2 on breast-cancer: {one:.1f} s on one worker, {two:.1f} s on two:")
    print(f"{one / two:.2f}x.")


def start_up():
    def seconds(*arguments):
        command = [sys.executable, *arguments]
        return fastest(lambda: subprocess.run(command, check=True, capture_output=True), 4)

    ours = seconds("-m", "statesearch", "select", "wine")
    theirs = seconds("-c", "import mlxtend.feature_selection")
    print(f"\n`statesearch select wine` takes {ours:.2f} s, and importing mlxtend {theirs:.2f} s:")
    print(f"{ours / theirs:.2f}x.")


def run():
    own_cost()
    batches()
    memory()
    two_workers()
    start_up()
