"""`statesearch plugins`."""

import itertools
from typing import Any

from statesearch.cli.flags import JsonFlag
from statesearch.cli.outputs import print_json, print_table, say
from statesearch.errors import OptionError, suggest
from statesearch.output.waiting import tell
from statesearch.plugins import registry
from statesearch.plugins.specs import describe


def plugins(name: str | None = None, /, *, json: JsonFlag = False) -> None:
    """List the installed strategies, evaluators and operators, with their options.

    Args:
        name: Show only this one, and explain its options.
    """
    found = {group.rpartition(".")[2]: _describe(kind) for kind, group in registry.GROUPS.items()}
    if name is not None:
        known = [plugin["name"] for listed in found.values() for plugin in listed]
        if name not in known:
            raise OptionError(f'no plugin "{name}"; {suggest(name, known)}')
        found = {kinds: [p for p in listed if p["name"] == name] for kinds, listed in found.items()}
    if json:
        print_json(found)
    elif name is None:
        _print_all(found)
    else:
        for plugin in itertools.chain(*found.values()):
            _print_one(plugin)


def _describe(kind: registry.Kind) -> list[dict[str, Any]]:
    for name, same in itertools.groupby(registry.installed(kind), key=lambda plugin: plugin.name):
        if len(packages := [plugin.package for plugin in same]) > 1:
            tell(f'warning: {" and ".join(packages)} each have a {kind} "{name}"; uninstall one')
    working = registry.working(kind)
    return [{"name": it.name, "package": it.package, **describe(cls)} for it, cls in working]


def _print_all(found: dict[str, list[dict[str, Any]]]) -> None:
    for kinds, listed in found.items():
        say(kinds.capitalize(), "bold")
        for plugin in listed:
            options = ",".join(f"{each['name']}={each['default']}" for each in plugin["options"])
            spec = f"{plugin['name']}:{options}" if options else plugin["name"]
            say(f"  {spec}  ({plugin['package']})", "cyan")
            say(f"      {plugin['summary']}")
        say()
    say("`statesearch plugins NAME` explains the options of one.")


def _print_one(plugin: dict[str, Any]) -> None:
    say(f"{plugin['name']} ({plugin['package']})", "bold")
    say(plugin["summary"])
    rows = []
    for each in plugin["options"]:
        choices = f" One of: {', '.join(each['choices'])}." if each["choices"] else ""
        rows.append((each["name"], each["default"] or "", each["help"] + choices))
    if rows:
        say()
        print_table(["option", "default", "meaning"], rows)
