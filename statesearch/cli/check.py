"""`statesearch check`."""

import tempfile
from typing import Any

import attrs

from statesearch.cli.flags import JsonFlag
from statesearch.cli.outputs import print_json, say
from statesearch.errors import OptionError, PluginError, suggest
from statesearch.output.text import count_of
from statesearch.plugins import registry
from statesearch.plugins.specs import split_spec

FAILED = 1
_STYLES = {"passed": "green", "failed": "bold red", "skipped": "dim"}


def check(
    spec: str,
    /,
    *,
    kind: registry.Kind | None = None,
    claim: list[str] | None = None,
    only: list[str] | None = None,
    examples: int | None = None,
    timeout: float | None = None,
    json: JsonFlag = False,
) -> int:
    """Check that a strategy, evaluator or operator keeps its contract. Exits with 1 if not.

    Args:
        spec: An installed plugin, or file.py:Class; with options if wanted.
        kind: What it is, where two kinds share its name.
        claim: Once for each claim to check besides the strategy's own: optimal,
            optimal-when-monotone, local-optimum, order-only, reaches-bounds or takes-feasible.
        only: Once for each check to make. By default, all.
        examples: Random cases for each check, after its fixed hard ones. By default 20.
        timeout: Seconds that one case may take. By default, any.
    """
    from statesearch import testing

    kind = kind or _kind_of(split_spec(spec)[0])
    if claim and kind != "strategy":
        raise OptionError(f"--claim is for strategies, and {spec} is an {kind}")
    given = {"claims": claim, "only": only, "examples": examples, "timeout": timeout}
    keywords: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    checks = getattr(testing, f"{kind}_checks")(spec, **keywords)

    from hypothesis.configuration import set_hypothesis_home_dir

    outcomes, width = [], max(len(each.name) for each in checks)
    with tempfile.TemporaryDirectory() as folder:
        set_hypothesis_home_dir(folder)  # It would leave a cache in the user's folder.
        try:
            for each, outcome in zip(checks, testing.run_checks(checks), strict=True):
                outcomes.append(outcome)
                if not json:
                    note = f"it must {each.promise}"
                    if outcome.status == "passed":
                        note = count_of(outcome.n_cases, "case")
                    elif outcome.status == "skipped":
                        note = outcome.message.partition("\n")[0].removesuffix(":")
                    say(f"{outcome.status:7}  {each.name:{width}}  {note}", _STYLES[outcome.status])
        finally:
            set_hypothesis_home_dir(None)

    failures = [outcome for outcome in outcomes if outcome.status == "failed"]
    if json:
        listed = [attrs.asdict(outcome) for outcome in outcomes]
        print_json({"spec": spec, "kind": kind, "passed": not failures, "checks": listed})
    else:
        for failure in failures:
            for line in ["", *failure.message.splitlines()]:
                say(line)
    return FAILED if failures else 0


def _kind_of(name: str) -> registry.Kind:
    if registry.is_in_file(name):
        loaded = registry.load_from_file(name)
        kinds = [kind for kind, method in registry.METHODS.items() if hasattr(loaded, method)]
        if not kinds:
            raise PluginError(f"{name} is no plugin: it has no method run, bind or children")
    else:
        names = {kind: [each.name for each in registry.installed(kind)] for kind in registry.GROUPS}
        if not (kinds := [kind for kind in names if name in names[kind]]):
            known = (each for listed in names.values() for each in listed)
            raise OptionError(f'no plugin "{name}"; {suggest(name, known)}')
    if len(kinds) > 1:
        raise OptionError(f"{name} could be a {' or an '.join(kinds)}; say which with --kind")
    return kinds[0]
