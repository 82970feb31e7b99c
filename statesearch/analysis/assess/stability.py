"""How far searches on different rows agree."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence


def stability_index(selections: Sequence[Collection[Hashable]], n_features: int) -> float | None:
    """The index of Nogueira, Sechidis and Brown (2018): 1 if all agree, about 0 if by chance.

    It is undefined, and None, for one selection and for selections of no or all features.

    Examples:
        >>> stability_index([{0, 1}, {0, 1}, {0, 1}], n_features=10)
        1.0
        >>> round(stability_index([{0, 1}, {0, 2}, {0, 3}], n_features=10), 3)
        0.375
    """
    n_runs = len(selections)
    counts = Counter(feature for selection in selections for feature in selection).values()
    chosen, possible = sum(counts), n_runs * n_features
    if n_runs < 2 or not 0 < chosen < possible:
        return None
    disagreements = sum(count * (n_runs - count) for count in counts)
    return 1 - disagreements * possible / ((n_runs - 1) * chosen * (possible - chosen))


def in_words(index: float) -> str:
    return "high" if index > 0.75 else "moderate" if index >= 0.4 else "low"
