"""What a selection comes to. The terminal, a notebook, JSON and the page all show this."""

import math
from typing import Any, Literal, Self, get_args

import attrs

from statesearch.engine.result.result import Result
from statesearch.output.strict_json import json_values
from statesearch.output.text import as_one, count_of, fitted, name_list, printable, screen_lines

Mark = Literal["required", "confirmed", "one of a group", "unconfirmed"]
Tone = Literal["good", "mixed", "doubtful", "poor"]

_ROOMS = (math.inf, 1280, 640, 480, 320, 240, 160, 80)  # In letters, for a list of names.


@attrs.frozen
class Chosen:
    """A feature of the answer, or a group of `feature_groups` with its `members`."""

    name: str
    mark: Mark = "unconfirmed"
    members: list[str] = attrs.Factory(list)

    def label(self, room: float = math.inf) -> str:
        return as_one(self.name) + (f" [{name_list(self.members, room)}]" if self.members else "")


@attrs.frozen
class Figure:
    """A held-out score, or a difference of two."""

    label: str
    score: float
    interval: tuple[float, float] | None = None
    remark: str = ""

    def cells(self) -> tuple[str, str, str]:
        """Its label, its value, and its 95% interval or its remark."""
        remark = self.remark
        if self.interval and math.isfinite(sum(self.interval)):
            remark = "95% interval {:z.3f} to {:z.3f}".format(*self.interval)
        return self.label, f"{self.score:z.3f}", remark


@attrs.frozen(kw_only=True)
class Answer:
    """The features, and how far to rely on them.

    Attributes:
        verdict: Any doubt or early stop, and how the selection compares.
        tone: Under "doubtful" and "poor" the verdict comes first, and nothing is recommended.
        features: What was chosen, each with its mark.
        n_chosen: How many columns that is.
        n_features: How many there are.
        confirmation: What the marks mean, or why there are none.
        substitutes: For those marked "one of a group", the groups. One of each is needed.
        passed_over: Features that are confirmed, but were not chosen.
        tested: The held-out scores' metric and rows, in words; empty if there are none.
        figures: The score to quote; that of all features, and the difference; the baseline.
        remark: The AUC and each class's recall, in words.
        other_features: The only other subset to consider, if its own figures support one.
        other_score: The held-out score of its size.
    """

    verdict: str
    tone: Tone
    features: list[Chosen]
    n_chosen: int
    n_features: int
    confirmation: str = ""
    substitutes: list[list[str]] = attrs.Factory(list)
    passed_over: list[str] = attrs.Factory(list)
    tested: str = ""
    figures: list[Figure] = attrs.Factory(list)
    remark: str = ""
    other_features: list[str] = attrs.Factory(list)
    other_score: float | None = None

    @classmethod
    def of_search(cls, result: Result) -> Self:
        """All that can be said without held-out rows."""
        untested = "There is no held-out score, so nothing says how this does on new rows."
        cautions = [*early_stop(result), *([] if result.data is None else [untested])]
        return cls(
            verdict=" ".join(cautions),
            tone="doubtful" if cautions else "mixed",
            features=list(map(Chosen, result.names_of(result.subset))),
            n_chosen=len(result.subset),
            n_features=len(result.feature_names),
        )

    @property
    def is_supported(self) -> bool:
        """Whether there is reason to recommend these features, and to explain them."""
        return self.tone in ("good", "mixed")

    @property
    def count(self) -> str:
        return f"{self.n_chosen:,} of {count_of(self.n_features, 'feature')}"

    def by_mark(self) -> dict[str, list[Chosen]]:
        """The features under each mark, the surest first; under "", if none was checked."""
        if not self.confirmation:
            return {"": self.features}
        marked = {mark: [it for it in self.features if it.mark == mark] for mark in get_args(Mark)}
        return {mark: features for mark, features in marked.items() if features}

    def lines(self, most: float = 26) -> list[str]:
        """As text, with as many names as fit in so many lines of a screen."""
        for room in _ROOMS:
            if screen_lines(lines := self._lines(room)) <= most:
                break
        return lines

    def summary(self) -> dict[str, Any]:
        """As strict JSON values."""
        return dict(json_values(attrs.asdict(self)))

    def on_confirmation(self, room: float = math.inf) -> list[str]:
        groups = fitted([f"({name_list(each, room)})" for each in self.substitutes], room)
        others = fitted(list(map(as_one, self.passed_over)), room)
        lists = {"One of each group is needed": groups, "Confirmed, but not chosen": others}
        return [self.confirmation, *(f"{what}: {it}." for what, it in lists.items() if it)]

    def on_other_size(self, room: float = math.inf) -> str:
        if not (others := self.other_features):
            return ""
        how = "about as well" if len(others) < self.n_chosen else "better"
        score = f"held out {self.other_score:z.3f}, picked from several sizes"
        count = count_of(len(others), "feature")
        return f"{count} would do {how} ({score}): {name_list(others, room)}."

    def _lines(self, room: float) -> list[str]:
        chosen = [f"Selected {self.count}{':' if self.features else '.'}"]
        for mark, features in self.by_mark().items():
            names = fitted([each.label(room / 2) for each in features], room)
            chosen.append(f"  {mark}: {names}" if mark else f"{chosen.pop()} {names}".strip())
        chosen += self.on_confirmation(room / 2) if self.features else []
        figures = ["  {:<13}{:>7}  {}".format(*it.cells()).rstrip() for it in self.figures]
        scores = [self.tested and f"{self.tested}:", *figures, self.remark]
        if self.is_supported:
            parts = [chosen, scores, [self.verdict, self.on_other_size(room / 2)]]
        else:
            parts = [[self.verdict], chosen, scores]
        blocks = ("\n".join(printable(line) for line in part if line) for part in parts)
        return "\n\n".join(filter(None, blocks)).split("\n")


def early_stop(result: Result) -> list[str]:
    """A sentence, if the search was cut off before it had done what it set out to."""
    if result.stopped not in ("max_evaluations", "max_seconds", "callback", "interrupted"):
        return []
    cause = "Ctrl-C" if result.stopped == "interrupted" else result.stopped
    return [f"The search was stopped early, by {cause}, so it may have missed a far better subset."]
