"""How long `local_optima` takes on the 262,143 states of 18 features."""

import math
import random
import time

import statesearch as ss


def run():
    draw = random.Random(0)
    landscapes = {
        "smooth": lambda subset: sum(math.sin(7 * at) for at in subset),
        "five levels": lambda _: draw.randrange(5),
        "pure noise": lambda _: draw.random(),
    }
    for name, score in landscapes.items():
        result = ss.maximize(score, 18, "exhaustive")
        began = time.process_time()
        optima = result.local_optima()
        seconds = time.process_time() - began
        print(f"{name}: {len(optima):,} optima, {len(optima.edges):,} edges, {seconds:.1f} s")
