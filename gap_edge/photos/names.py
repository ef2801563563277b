"""Match the class names that people type, or give to folders, with a model's."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gap_edge.errors import InputError

OTHER = "_other"
"""The class folder for photos that show none of the classes."""

_MOST_SHOWN = 8


def match_classes(names: Iterable[str], classes: Sequence[str]) -> list[int]:
    """The index in `classes` of each name.

    Where only one class can be meant, case, Unicode form and the choice of space, hyphen or
    underscore do not matter.
    """
    exact = {name: index for index, name in enumerate(classes)}
    loose = defaultdict(list)
    for index, name in enumerate(classes):
        loose[loose_name(name)].append(index)

    matched: dict[int, str] = {}
    indices, unknown = [], []
    for name in names:
        fits = [exact[name]] if name in exact else loose.get(loose_name(name), [])
        if len(fits) != 1:
            unknown.append(name)
            continue
        if matched.setdefault(fits[0], name) != name:
            raise InputError(
                f"{matched[fits[0]]!r} and {name!r} both mean the class {classes[fits[0]]!r}. "
                "Merge them."
            )
        indices.append(fits[0])
    if unknown:
        raise InputError(_explain(unknown, classes))
    return indices


def means_none(name: str, folders: Iterable[str], classes: Sequence[str]) -> bool:
    """Whether the folder `name`, one of `folders`, is `_other` and not a class of the model."""
    if name.strip().casefold() != OTHER or name in classes:
        return False
    # It is also a way to type a class called "other", unless that class has a folder of its own.
    rivals = {loose_name(folder) for folder in folders if folder != name}
    return loose_name(name) not in set(map(loose_name, classes)) - rivals


def loose_name(name: str) -> str:
    """The same for all the ways to type one name."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def _explain(unknown: Sequence[str], classes: Sequence[str]) -> str:
    problem = f"The model has no class named {_some(unknown)}."
    if all(name == str(index) for index, name in enumerate(classes)):
        return (
            f"{problem} Its classes are numbered from 0 to {len(classes) - 1}; give their names "
            "to export with --classes."
        )
    close = difflib.get_close_matches(unknown[0], classes, n=1)
    hint = f" Is {unknown[0]!r} meant to be {close[0]!r}?" if close else ""
    if not close and difflib.get_close_matches(loose_name(unknown[0]), [loose_name(OTHER)]):
        hint = f" A folder of photos that show none of the classes is named {OTHER}."
    return f"{problem}{hint} Use the model's names: {_some(classes)}."


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name) for name in names[:_MOST_SHOWN])
    return shown if len(names) <= _MOST_SHOWN else f"{shown} and {len(names) - _MOST_SHOWN} more"
