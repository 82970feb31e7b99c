"""Print the manual's figures: `python -m tests.benchmarks [PART ...]`, on an idle machine."""

import argparse
import importlib
import os
import platform

PARTS = {
    "quality": ("quality", "run"),
    "known-features": ("quality", "run_known"),
    "command": ("command", "run"),
    "knn": ("knn", "run"),
    "engine": ("engine", "run"),
    "landscape": ("landscape", "run"),
    "filters": ("filters", "run"),
    "learners": ("learners", "run"),
    "exact": ("exact", "run"),
    "reading": ("reading", "run"),
    "growth": ("growth", "run"),
    "cores": ("cores", "run"),
    "sparse": ("sparse", "run"),
    "cluster": ("cluster", "run"),
    "gaps": ("gaps", "run"),
    "overfitting": ("overfitting", "run"),
    "slow-estimator": ("slow_estimator", "run"),
    "few-evaluations": ("few_evaluations", "run"),
    "relevance": ("relevance", "run"),
    "boruta": ("boruta", "run"),
    "verdicts": ("assess", "run_verdicts"),
    "intervals": ("assess", "run_intervals"),
    "time-limit": ("assess", "run_time_limit"),
    "dependence": ("dependence", "run"),
    "billion": ("knn", "run_billion"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default, all")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part {min(unknown)}; choose from {', '.join(PARTS)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for part in parts:
        print(f"\n## {part}\n", flush=True)
        module, function = PARTS[part]
        getattr(importlib.import_module(f"tests.benchmarks.{module}"), function)()
