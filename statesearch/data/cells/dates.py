"""Dates and times written as text."""

import datetime
import re
from collections.abc import Sequence

from statesearch.data.messages import setting

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?\s?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
_FORMS = [
    re.compile(rf"(?:[a-z]{{3,9}},? )??{date}(?:(?:t|,? +){_CLOCK})?", re.I)
    for date in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)([-/.])(?P<next>\d\d?)\2{_YEAR}",
        rf"{_DAY}[- /]?{_NAME},?[- /]?{_YEAR}",
        rf"{_NAME} {_DAY},? {_YEAR}",
        rf"{_NAME}[- ]{_YEAR}",
        r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
        r"(?P<month>\d\d?)/(?P<year>(?:19|20)\d\d)",
        r"(?P<year>(?:19|20)\d\d)[- ]?q(?P<quarter>[1-4])",
    )
] + [re.compile(rf"(?=\d+:){_CLOCK}", re.I)]
# 18.05.20 may be a date. A time is told by another in its column that is none, like 18.00.20.
_DOTTED_TIME = re.compile(r"([01]?\d|2[0-4])\.[0-5]\d\.[0-5]\d")
_DOTTED_DATE = re.compile(
    r"(?!0+\.|.*\.00\.)(.*\.(0\d|1[0-2])|(0?\d|1[0-2])\.([0-2]\d|3[01]))\.\d\d"
)


def resembles_date(text: str) -> bool:
    return any(map(str.isdigit, text)) and _parts(text) is not None


def with_colons(texts: Sequence[str | None]) -> Sequence[str | None]:
    """A column of times like 18.00.20 as 18:00:20. Any other stays."""
    present = list(filter(None, texts))
    if all(map(_DOTTED_TIME.fullmatch, present)) and not all(map(_DOTTED_DATE.fullmatch, present)):
        return [text and text.replace(".", ":") for text in texts]
    return texts


def has_day_first(texts: Sequence[str | None]) -> bool | None:
    """Whether dates like 01/02/2024 start with the day; None if none of them settles it."""
    dates = [parts for text in texts if text and (parts := _parts(text)) and "first" in parts]
    if any(int(parts["first"]) > 12 for parts in dates):
        return True
    return False if any(int(parts["next"]) > 12 for parts in dates) else None


def _parts(text: str) -> dict[str, str] | None:
    for form in _FORMS:
        if match := form.fullmatch(text):
            return {key: part.lower() for key, part in match.groupdict().items() if part}
    return None


def read_seconds(text: str, day_first: bool | None) -> float:
    """Seconds since 1970, in UTC where a zone is given. An error's message follows the text."""
    if (parts := _parts(text)) is None:
        raise ValueError("is neither a number nor a date; write dates like 2024-03-31")
    year, month, day = map(
        int, [parts.get("year", 1970), parts.get("month", 1), parts.get("day", 1)]
    )
    if len(parts.get("year", "")) == 2:
        year += 2000 if year < 69 else 1900  # POSIX's rule
    if "first" in parts:
        if day_first is None:
            raise ValueError(
                "may have the day or the month first, and no other date settles it; set "
                f"{setting('day_first', True)} or {setting('day_first', False)}"
            )
        first, second = int(parts["first"]), int(parts["next"])
        month, day = (second, first) if day_first else (first, second)
    elif "name" in parts:
        month = _MONTHS.index(parts["name"]) + 1
    elif "quarter" in parts:
        month = 3 * int(parts["quarter"]) - 2
    hour, minute = int(parts.get("hour", 0)), int(parts.get("minute", 0))
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    zone = 60 * int(parts.get("hours", 0)) + int(parts.get("minutes", 0))
    minutes = 60 * hour + minute + (zone if parts.get("sign") == "-" else -zone)
    try:
        midnight = datetime.datetime(year, month, day, tzinfo=datetime.UTC).timestamp()
    except ValueError as error:
        raise ValueError(f"is no date ({error}); correct it") from None
    return midnight + 60 * minutes + float(parts.get("second", "0").replace(",", "."))
