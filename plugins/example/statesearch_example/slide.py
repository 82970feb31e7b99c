"""An operator: it lists the children of a subset."""

from collections.abc import Iterator

import attrs

import statesearch as ss


@attrs.frozen
class Slide:
    """Replace a feature with one beside it: for ordered columns, such as a spectrum's."""

    reach: int = ss.option(1, "How many columns a feature may slide.", at_least=1)

    def children(self, subset: ss.Subset, n_features: int) -> Iterator[ss.Subset]:
        for old in subset:
            for new in range(max(old - self.reach, 0), min(old + self.reach + 1, n_features)):
                if new not in subset:
                    yield subset ^ {old, new}
