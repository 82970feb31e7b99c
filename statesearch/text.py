"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """The text with control characters spelled out, so that they cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
