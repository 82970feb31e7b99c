"""`statesearch inspect`."""

from typing import Any

from statesearch.cli.flags import DataArgument, JsonFlag, TableFlags
from statesearch.cli.inputs import load_keywords
from statesearch.cli.outputs import print_json, print_table, say
from statesearch.data.description import describe_source
from statesearch.data.messages import listed
from statesearch.output.text import first_few, score_label

_MOST_FEATURES = 70
_MOST_CLASSES = 20
_MOST_CATEGORIES = 6


def inspect(
    data: DataArgument, /, *, json: JsonFlag = False, table: TableFlags | None = None
) -> None:
    """Show how a table is read: its features, its target, and what is left out."""
    facts = describe_source(data, **load_keywords(table))
    if json:
        print_json(facts)
        return
    size = f"{facts['name']}: {facts['rows']:,} rows, {len(facts['features']):,}"
    if facts["target"] is None:
        say(f"{size} columns, no target", "bold")
        say(f"Name the target with --target. Likely: {listed(facts['likely_targets'], 10)}")
    else:
        say(f'{size} features, target "{facts["target"]}" ({facts["task"]})', "bold")
    say("Read as: " + ", ".join(f"{name} {_shown(value)}" for name, value in facts["read"].items()))
    if facts["classes"]:
        counts = [f"{label} ({count:,})" for label, count in facts["classes"].items()]
        say(f"Classes: {first_few(counts, _MOST_CLASSES)}")
    if facts["metric"]:
        say(f"Metric: {score_label(facts['metric'])}")
    if facts["row_groups"]:
        say(f"Row groups: {facts['row_groups']:,}")
    for text in facts["notices"]:
        say(f"Note: {text}")
    say()
    _print_features(facts["features"])
    if facts["left_out"]:
        say()
        print_table(["left out", "why"], [(c["name"], c["reason"]) for c in facts["left_out"]])


def _shown(detail: str | bool) -> str:
    return f'"{detail}"' if isinstance(detail, str) else "yes" if detail else "no"


def _print_features(features: list[dict[str, Any]]) -> None:
    rows = [
        (position, each["name"], each["kind"], f"{each['missing']:,}", _values(each))
        for position, each in enumerate(features[:_MOST_FEATURES])
    ]
    print_table([">position", "feature", "kind", ">missing", "values"], rows)
    if rest := features[_MOST_FEATURES:]:
        say(
            f"... and {len(rest):,} more, which --json lists: "
            f"{sum(each['kind'] == 'categorical' for each in rest):,} categorical, "
            f"{sum(each['missing'] > 0 for each in rest):,} with missing values, "
            f"{sum(each['constant'] for each in rest):,} constant."
        )


def _values(feature: dict[str, Any]) -> str:
    if feature["categories"] is not None:
        text = first_few(feature["categories"], _MOST_CATEGORIES)
    else:
        text = "" if feature["min"] is None else f"{feature['min']:g} to {feature['max']:g}"
    return f"{text} (constant)".strip() if feature["constant"] else text
