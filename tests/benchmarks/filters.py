"""`consistency` and `cfs` with best-first, in process, beside Weka's whole run.

Both score the same number of subsets. Run it with `python -m tests.benchmarks.filters`.
"""

import functools
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import arff

import statesearch as ss
from tests.benchmarks.folder import DATA

JAR = Path("/usr/share/java/weka.jar")  # From Debian's package weka.
TABLES = {"spambase": "spambase.arff", "dna": "dna.tsv.gz"}
WEKA = {"consistency": ["ConsistencySubsetEval"], "cfs": ["CfsSubsetEval", "-L", "-M"]}


def fastest(work, repeats):
    """The shortest time, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def write_arff(data, path):
    columns = [(f"f{i}", list(f.categories) or "REAL") for i, f in enumerate(data.features)]
    rows = [
        [
            f.categories[int(x)] if f.categories else x
            for f, x in zip(data.features, row, strict=True)
        ]
        for row in data.X.tolist()
    ]
    content = {
        "relation": "table",
        "attributes": [*columns, ("class", list(data.classes))],
        "data": [[*row, data.classes[y]] for row, y in zip(rows, data.y, strict=True)],
    }
    path.write_text(arff.dumps(content), encoding="utf-8")


def weka(evaluator, path):
    """How many subsets Weka scored, its answer, and that answer's score."""
    name, *options = WEKA[evaluator]
    search = ["-s", "weka.attributeSelection.BestFirst", "-i", str(path)]
    command = ["java", "-cp", str(JAR), f"weka.attributeSelection.{name}", *options, *search]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    chosen = re.search(r"Selected attributes: ([\d,]+)", report)[1].split(",")
    return (
        int(re.search(r"subsets evaluated: +(\d+)", report)[1]),
        [int(number) - 1 for number in chosen],
        float(re.search(r"Merit of best subset found: +([\d.]+)", report)[1]),
    )


def measure(data, evaluator, path):
    """The cells of one row of the table, from the number of subsets on."""
    strategy, keywords, theirs = "best-first", {}, None
    if JAR.exists() and shutil.which("java"):
        theirs, (count, subset, merit) = fastest(functools.partial(weka, evaluator, path), 2)
        ours = ss.scorer(data, evaluator)(subset)
        if abs(ours - merit) > 0.0005:
            raise AssertionError(f"{evaluator} scores Weka's answer {ours}, and Weka {merit}")
        # Like Weka's, this search only adds; and nothing but the count ends it.
        strategy = f"best-first:operators=add,patience={count}"
        keywords = {"max_evaluations": count, "max_size": data.n_features}
    search = functools.partial(ss.select, data, strategy, evaluator, **keywords)
    search()
    seconds, result = fastest(search, 5)
    beside = [f"{theirs:.2f} s", f"{theirs / seconds:.0f}x"] if theirs else ["not installed", ""]
    return [f"{result.n_evaluations:,}", f"{seconds:.3f} s", *beside]


def run() -> None:
    if absent := [file for file in TABLES.values() if not (DATA / file).exists()]:
        print(f"skipped: {DATA} lacks {' and '.join(absent)}")
        return
    print("| Table | Evaluator | Subsets | statesearch | Weka | Ratio |")
    print("|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, file in TABLES.items():
            data, path = ss.load(DATA / file), Path(folder, f"{name}.arff")
            write_arff(data, path)
            for evaluator in WEKA:
                cells = [name, f"`{evaluator}`", *measure(data, evaluator, path)]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    run()
