"""The flags that commands share, derived from `load` and `Settings`, which declare them."""

import inspect
import typing
from typing import Annotated, Any, Literal

import attrs
import docstring_parser
from cyclopts import Group, Parameter

from statesearch.data.load import load
from statesearch.engine.space.settings import Settings

_TABLE = Group("Reading the table", sort_key=1)
_SEARCH = Group("Constraints, budgets and workers", sort_key=2)

DataArgument = Annotated[
    str,
    Parameter(
        allow_leading_hyphen=True,
        help="A file, - for standard input, or an example set such as wine or breast-cancer.",
    ),
]
EvaluatorFlag = Annotated[
    str | None, Parameter(help="What scores a subset, such as `knn:k=3` or `cfs`.")
]
JsonFlag = Annotated[bool, Parameter(help="Print JSON.", show_default=False)]

# Settings that take objects in Python, with their type and spelling on the command line.
_SPELLED: dict[str, tuple[Any, str]] = {
    "required": (list[str] | None, "Names or positions: a,b."),
    "excluded": (list[str] | None, ""),
    "start": (list[str] | None, ""),
    "feature_groups": (list[str] | None, "Once for each group: name=a,b."),
    "penalty": (str | None, "0.01, or a=0.01,b=0.2."),
    "accept": (str | None, "file.py:function."),
    "feasible": (str | None, "file.py:function."),
    "callback": (str | None, "file.py:function."),
    "journal": (str | None, ""),
}
_OF_A_PROCEDURE = {
    "preselect": (str | None, "An evaluator that scores each feature alone, before the search."),
    "keep": (int | None, "How many of the best features --preselect leaves for the search."),
    "scoring": (str | None, "Any scikit-learn scoring, such as roc_auc, to choose and test by."),
}


def _flag(kind: Any, help: str, group: Group, default: Any = None, **more: Any) -> Any:
    parameter = Parameter(help=help, group=group, show_default=bool(default), **more)
    annotated: Any = Annotated[kind, parameter]
    return attrs.field(default=default, type=annotated)


def _flags_class(name: str, fields: dict[str, Any]) -> Any:
    return Parameter(name="*")(attrs.make_class(name, fields, frozen=True, kw_only=True))


def _table_flags() -> dict[str, Any]:
    helps = {
        each.arg_name: each.description for each in docstring_parser.parse(load.__doc__).params
    }
    hints, flags = typing.get_type_hints(load), {}
    for name, parameter in list(inspect.signature(load).parameters.items())[1:]:
        first = (typing.get_args(hints[name]) or (None,))[0]
        kind: Any = str | None
        more = {}
        if parameter.default == ():
            kind = list[str] | None
        elif hints[name] in (bool, bool | None):
            kind = bool | None
            if parameter.default is None:
                more["negative"] = "--no-" + name.replace("_", "-")
        elif typing.get_origin(first) is Literal or hints[name] == int | None:
            kind = hints[name]
        help = " ".join((helps[name] or "").split()).replace("; from Python also its values", "")
        flags[name] = _flag(kind, help, _TABLE, **more)
    return flags


def _search_flags() -> dict[str, Any]:
    flags = {}
    for field in attrs.fields(Settings):
        kind, spelling = _SPELLED.get(field.name, (field.type, ""))
        flags[field.name] = _flag(kind, f"{field.metadata['help']} {spelling}".strip(), _SEARCH)
    flags |= {name: _flag(kind, help, _SEARCH) for name, (kind, help) in _OF_A_PROCEDURE.items()}
    flags["progress"] = _flag(bool, "Show progress.", _SEARCH, True, negative="--no-progress")
    flags["backend"] = _flag(
        str, "The workers: processes, threads, or a Dask scheduler's address.", _SEARCH, "processes"
    )
    return flags


if typing.TYPE_CHECKING:
    TableFlags: typing.TypeAlias = Any
    SearchFlags: typing.TypeAlias = Any
else:
    TableFlags = _flags_class("TableFlags", _table_flags())
    SearchFlags = _flags_class("SearchFlags", _search_flags())


def keywords_of(command: Any) -> set[str]:
    """The keywords for which a command has flags."""
    own = set(inspect.signature(command).parameters)
    shared: dict[str, Any] = {"table": TableFlags, "search": SearchFlags}
    return own.union(*(attrs.fields_dict(shared[name]) for name in own & set(shared)))
