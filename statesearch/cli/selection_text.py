"""A selection, as `statesearch select` prints it."""

import sys
from collections.abc import Mapping

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.cli.command_line import Command, next_command
from statesearch.cli.terminal import print_table, say
from statesearch.core.subset import Subset
from statesearch.engine.result.result import Result
from statesearch.report import assessment_text

_MOST_SIZES = 25
_MOST_SIZES_BESIDE_THE_REST = 9
_MOST_REASONS = 10


def print_result(result: Result) -> None:
    _print_answer(result)
    _print_explanation(result)
    say()
    print_sizes(result, {}, _MOST_SIZES)


def print_assessment(found: Assessment, command: Command) -> None:
    _print_answer(found.result)
    say()
    scores = assessment_text.held_out_scores(found)
    say(f"{assessment_text.held_out_heading(found)}:", "bold")
    width = max(len(label) for label, _ in scores)
    for label, score in scores:
        say(f"  {label:<{width}} {'' if score.startswith('-') else ' '}{score}")
    for line in assessment_text.recall_line(found):
        say(line)
    say(found.verdict, "bold")
    if suggestion := next_command(found, command):
        say(f"Try: {suggestion}")
    say()
    _print_explanation(found.result)
    if found.finding == "no_better_than_baseline":
        return  # The details of such a subset would only lend it weight.
    headings, rows = assessment_text.reason_table(found)
    if len(headings) > 1:
        say()
        print_table(headings, rows[:_MOST_REASONS])
        if len(rows) > _MOST_REASONS:
            say(f"({len(rows) - _MOST_REASONS:,} more features are in --json)")
        for line in assessment_text.reason_notes(found):
            say(line)
    say()
    held_out = {point.size: point.score for point in found.by_size}
    print_sizes(found.result, held_out, _MOST_SIZES_BESIDE_THE_REST)
    if trust := found.explain_trust():
        say()
    for line in trust:
        say(line)


def _print_answer(result: Result) -> None:
    count = f"{len(result.subset)} of {len(result.feature_names):,}"
    say(f"Selected {count} features: {', '.join(result.features)}", "bold")


def _print_explanation(result: Result) -> None:
    if sys.stdout.isatty() and sys.stderr.isatty():
        result = attrs.evolve(result, reading=None)  # It was told when the table was read.
    for line in result.explain_fully():
        say(line)


def print_sizes(result: Result, held_out: Mapping[int, float], most: int) -> None:
    """The best subset of each size; in a long search, of the sizes around the answer."""
    states = list(result.by_size.values())
    answer_size = result.size
    n_below = sum(state.size < answer_size for state in states)
    # Beside held-out scores, the question is whether fewer features would do.
    first = max(min(n_below - (most - 2 if held_out else most // 2), len(states) - most), 0)
    rows, above = [], Subset()
    for state in states[first : first + most]:
        mark = "*" if state.subset == result.subset else ""
        held = []
        if held_out:
            held = [f"{held_out[state.size]:.3f}" if state.size in held_out else ""]
        spelled = assessment_text.spell_subset(result, state.subset, above)
        rows.append((f"{mark} {state.size}", *held, f"{state.score:.4f}", spelled))
        above = state.subset
    scores = [">held-out", ">own score"] if held_out else [">score"]
    print_table([">size", *scores, "best subset found"], rows)
    if (more := len(states) - len(rows)) > 0:
        say(f"({more:,} more {'size is' if more == 1 else 'sizes are'} in --json)")
