"""How far each method gets on a black box in 50, 100 and 200 evaluations.

Run it with `python -m tests.benchmarks few-evaluations`, after `pip install ioh nevergrad optuna`.
Progress is 0 at the best of ten random subsets, and 1 at the best that any run found, among them
long runs of `annealing` and `genetic`.
"""

import time

import numpy as np

import statesearch as ss

BUDGETS, SEEDS, BITS = [50, 100, 200], range(3), 36
# Of ioh's pseudo-Boolean suite: OneMax, LeadingOnes, Linear, OneMax with dummy bits, neutrality,
# epistasis and ruggedness, LABS, an Ising ring, an independent set, traps and an NK landscape.
PROBLEMS = [1, 2, 3, 4, 6, 7, 9, 18, 19, 22, 24, 25]


def ours(strategy):
    def run(f, budget, seed):
        def of_subset(subset):
            return f(subset.mask(BITS))

        ss.maximize(of_subset, BITS, strategy, seed=seed, max_evaluations=budget)

    return run


def nevergrad(f, budget, seed):
    import nevergrad as ng

    space = ng.p.TransitionChoice([0, 1], repetitions=BITS)
    space.random_state = np.random.RandomState(seed)
    ng.optimizers.NGOpt(space, budget).minimize(lambda bits: -f(bits))


def optuna(f, budget, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(
        lambda trial: f([trial.suggest_categorical(str(at), (0, 1)) for at in range(BITS)]), budget
    )


METHODS = {
    **{f"`{it}`": ours(it) for it in ("bayesian", "bayesian:batch=8", "annealing", "genetic")},
    "`best-first`": ours("best-first"),
    "nevergrad, NGOpt": nevergrad,
    "Optuna, TPE": optuna,
}


def curves(problem, method, budget):
    """For each seed, the best score after each evaluation."""
    found = []
    for seed in SEEDS:
        scores = []

        def f(bits, scores=scores):
            scores.append(problem(list(map(int, bits))))
            return scores[-1]

        method(f, budget, seed)
        found.append(np.maximum.accumulate(np.pad(scores, (0, budget), "edge")[:budget]))
    return np.array(found)


def run():
    import ioh

    shares, seconds = {name: [] for name in METHODS}, dict.fromkeys(METHODS, 0.0)
    for number in PROBLEMS:
        # The second instance flips bits at random, so that no size is favoured.
        problem, found = ioh.get_problem(number, 2, BITS, ioh.ProblemClass.PBO), {}
        for name, method in METHODS.items():
            began = time.process_time()
            found[name] = curves(problem, method, BUDGETS[-1])
            seconds[name] += time.process_time() - began
        low = curves(problem, ours("random"), 10)[:, -1].mean()
        long = [curves(problem, ours(each), 2000) for each in ("annealing", "genetic")]
        high = max(each.max() for each in (*long, *found.values()))
        for name, best in found.items():
            progress = (best[:, np.subtract(BUDGETS, 1)] - low) / (high - low)
            shares[name].append(progress.clip(-0.5, 1).mean(axis=0))
    print("| Progress after |", " | ".join(map(str, BUDGETS)), "| Milliseconds for each |")
    print("|---|--:|--:|--:|--:|")
    for name, rows in shares.items():
        each = 1000 * seconds[name] / (len(PROBLEMS) * len(SEEDS) * BUDGETS[-1])
        cells = " | ".join(f"{share:.2f}" for share in np.mean(rows, axis=0))
        print(f"| {name} | {cells} | {each:.2g} |")
