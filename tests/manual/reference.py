"""The page docs/reference.md, made from the public names' signatures and docstrings."""

import functools
import inspect
import re
from pathlib import Path

import attrs
import docstring_parser

import statesearch as ss
from statesearch import report, testing
from statesearch.sklearn import RelevanceSelector, SearchSelector

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
HEAD = """\
# Reference

<!-- Made from the docstrings by `python -m tests.manual.update`. Edit those, not this page. -->

Names are in `statesearch` unless a module is given. `statesearch plugins` lists the strategies,
evaluators and operators with their options, and `statesearch COMMAND --help` a command's flags.
"""
GROUPS = {
    "Searching": """load select assess maximize AskTell scorer compare benchmark relevance Wrapper
        Procedure Settings""",
    "Results": """Result Reading State Subset Assessment Answer Chosen Figure FinalModel
        Fold SizeScore Reason Comparison
        Run Standing Benchmark Place Outcome Friedman PairTest Relevance Witness SubsetScorer
        ScoreCache""",
    "Tables": "Dataset Feature LeftOut Notice Origin Source ReadOptions Schema",
    "Writing a strategy": """Strategy Search Frontier Helper Details Operator Add Remove Swap option
        make_strategy make_evaluator make_operators""",
    "Writing an evaluator": """Evaluator Scorer Traits AnswerRule Tolerance ChildScorer BatchScorer
        PruningScorer BoundingScorer Branch Explored ThreadedScorer DetailScorer FoldScorer Learner
        Model""",
}


def text():
    public = {name: getattr(ss, name) for name in ss.__all__}
    sections = {
        title: {name: public.pop(name) for name in names.split()} for title, names in GROUPS.items()
    }
    errors = {name: public.pop(name) for name in list(public) if is_error(public[name])}
    sections["Searching"]["sklearn.SearchSelector"] = SearchSelector
    sections["Searching"]["sklearn.RelevanceSelector"] = RelevanceSelector
    for title, module in {"Plots and the report": report, "Testing a plugin": testing}.items():
        prefix = module.__name__.removeprefix("statesearch.")
        sections[title] = {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    sections["Other names"] = public
    parts = [HEAD.rstrip()]
    for title, entries in sections.items():
        if entries:
            parts += [f"## {title}", *(entry(*each) for each in entries.items())]
    parts += ["## Errors", "\n".join(item(name, prose(own_doc(it))) for name, it in errors.items())]
    return "\n\n".join(parts) + "\n"


def is_error(value):
    return inspect.isclass(value) and issubclass(value, BaseException)


def entry(name, value):
    if isinstance(value, tuple):
        return f"### {name}\n\n{listed(value)}"
    if value is ss.Scorer:  # An alias, which has no docstring.
        return f"### {name}\n\nA function from a `Subset` to a float."
    doc = own_doc(value)
    parts = [f"### {name}"]
    called = (ss.AskTell, ss.Wrapper, ss.Procedure, SearchSelector, RelevanceSelector)
    if inspect.isfunction(value) or value in called:
        parts.append(f"`{name.rpartition('.')[2]}{signature(value)}`")
    parts.append(prose(doc, between="\n\n"))
    items = {each.arg_name: one_line(each.description) for each in doc.params}
    if inspect.isclass(value):
        declared = fields(value)
        items |= {field: meaning for field, meaning in declared if meaning}
        if bare := [field for field, _ in declared if field not in items]:
            parts.append(f"{'Fields beside those below' if items else 'Fields'}: {listed(bare)}.")
        if value is not ss.Procedure:  # Its methods serve `assess` and `auto`.
            items |= members(value)
    items |= {f"raises {each.type_name}": one_line(each.description) for each in doc.raises}
    parts.append("\n".join(item(*each) for each in items.items()))
    return "\n\n".join(filter(None, parts))


def fields(cls):
    """Each public field, with the help of one that is declared as an option."""
    if attrs.has(cls):
        found = [(field.name, field.metadata.get("help", "")) for field in attrs.fields(cls)]
    else:
        found = [(name, "") for name in getattr(cls, "_fields", ())]
    return [(name, meaning) for name, meaning in found if not name.startswith("_")]


def members(cls):
    """The documented methods and properties that statesearch defines, inherited ones too."""
    found = {}
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith("statesearch"):
            continue
        for name, member in vars(base).items():
            if name.startswith("_") and name != "__call__":
                continue
            if isinstance(member, property | functools.cached_property):
                function, label = getattr(member, "fget", None) or member.func, name
            elif inspect.isfunction(function := getattr(member, "__func__", member)):
                label = name + signature(function)
            else:
                continue
            doc = own_doc(function)
            if function.__module__.startswith("statesearch") and prose(doc):
                arguments = (f"`{it.arg_name}`: {one_line(it.description)}" for it in doc.params)
                found[label] = " ".join([prose(doc), *arguments])
    return found


def signature(value):
    """Without annotations, which Python's versions print differently."""
    parameters = [
        each.replace(annotation=each.empty, default=plain(each.default))
        for each in inspect.signature(value).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def plain(default):
    is_literal = isinstance(default, str | int | float | tuple | None)
    return default if is_literal or default is inspect.Parameter.empty else ...


def own_doc(value):
    doc = inspect.cleandoc(value.__doc__ or "")
    if hasattr(value, "_fields") and doc.startswith(f"{value.__name__}("):
        doc = ""  # A named tuple's own making.
    doc = re.sub(r"\n\n *>>> .*", "", doc.partition("\n\nExamples:")[0], flags=re.DOTALL)
    return docstring_parser.parse(doc, docstring_parser.Style.GOOGLE)


def prose(doc, between=" "):
    gap = "\n\n" if doc.blank_after_short_description else " "
    whole = gap.join(filter(None, [doc.short_description, doc.long_description]))
    returns = [f"Returns: {doc.returns.description}"] if doc.returns else []
    paragraphs = [*whole.split("\n\n"), *returns]
    return between.join("\n- ".join(map(one_line, each.split("\n- "))) for each in paragraphs)


def one_line(text):
    return " ".join((text or "").split())


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def item(label, meaning):
    return f"- `{label}`: {meaning}"
