"""Text for people to read: users' own, made safe to show, and the names of metrics."""


def printable(text: str) -> str:
    """The text with control characters spelled out, so that they cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def score_label(metric: str) -> str:
    """A metric's name as people write it."""
    return "R\N{SUPERSCRIPT TWO}" if metric == "r2" else metric.replace("_", " ")
