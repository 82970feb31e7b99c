"""Reading a CSV file, against `pandas.read_csv`. Each reading has a process of its own."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SHAPES = [(200_000, 50), (2_000_000, 50), (200, 50_000)]
_BLOCK_ROWS = 20_000

# Imports and a first small reading come before the clock and the memory baseline.
_MEASURE = """
import json, sys, threading, time
import psutil
from {module} import {function} as read

read(sys.argv[1])
memory = psutil.Process().memory_info
before = peak = memory().rss
done = threading.Event()

def watch():
    global peak
    while not done.wait(0.002):
        peak = max(peak, memory().rss)

watcher = threading.Thread(target=watch)
watcher.start()
start = time.perf_counter()
table = read(sys.argv[2])
seconds = time.perf_counter() - start
done.set()
watcher.join()
print(json.dumps([seconds, (peak - before) / 1e6]))
"""


CELLS = {
    "6 decimals": "{:.6f}".format,
    "17 digits": repr,
    "small integers": lambda value: str(round(10 * value)),
    "labels": lambda value: ("low", "middle", "high")[(value > -0.5) + (value > 0.5)],
}


def write_table(path, rows, columns, spell):
    """Normal noise and a class. A tall table repeats a block of rows under a fresh first column."""
    rng = np.random.default_rng(0)
    block = [
        ",".join(map(spell, row)) + ("," + "ab"[row[0] > 0]) + "\n"
        for row in rng.normal(size=(min(rows, _BLOCK_ROWS), columns - 1)).tolist()
    ]
    with path.open("w") as file:
        file.write(",".join(f"f{i}" for i in range(columns)) + ",class\n")
        for row, first in enumerate(rng.normal(size=rows).tolist()):
            file.write(spell(first) + "," + block[row % len(block)])


def measure(module, function, small, path, repeats):
    """The least seconds and the least added peak memory, in MB, over some runs."""
    code = _MEASURE.format(module=module, function=function)
    command = [sys.executable, "-c", code, str(small), str(path)]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
    return np.min(runs, axis=0)


def run() -> None:
    print(
        "| Rows x features | Cells | File | Time | Against pandas | Memory | Against pandas "
        "| For each cell, against the first row |"
    )
    print("|---|---|---|---|---|---|---|---|")
    cases = [(*SHAPES[0], cells) for cells in CELLS]
    cases += [(*shape, "6 decimals") for shape in SHAPES[1:]]
    with tempfile.TemporaryDirectory() as folder:
        small, path = Path(folder, "small.csv"), Path(folder, "table.csv")
        write_table(small, 30, 3, repr)
        first = None
        for rows, columns, cells in cases:
            write_table(path, rows, columns, CELLS[cells])
            repeats = 1 if rows * columns > 10**7 else 3
            ours = measure("statesearch", "load", small, path, repeats)
            theirs = measure("pandas", "read_csv", small, path, repeats)
            each = ours / (rows * columns)
            first = each if first is None else first
            ratio, growth = ours / theirs, each / first
            print(
                f"| {rows:,} x {columns:,} | {cells} "
                f"| {path.stat().st_size / 1e6:,.0f} MB "
                f"| {ours[0]:.2f} s | {ratio[0]:.2f}x | {ours[1]:,.0f} MB | {ratio[1]:.2f}x "
                f"| time {growth[0]:.2f}x, memory {growth[1]:.2f}x |",
                flush=True,
            )


if __name__ == "__main__":
    run()
