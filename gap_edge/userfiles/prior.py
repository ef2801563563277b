"""Read a prior: the classes that a device sees, and perhaps how often."""

import difflib
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gap_edge.errors import InputError
from gap_edge.photos.names import loose_name, match_classes
from gap_edge.userfiles import text as plain
from gap_edge.userfiles.weights import is_weight, parse_weights

_WEIGHT_HEADING = re.compile(
    r"(weight|share|prior|prob(ability)?|proportion|fraction|freq(uency)?|count|percent(age)?|%"
    r"|photo|image|n|p)s?( ?\(.*\)| ?%)?"
)
_INDEX_HEADING = re.compile(r"(class ?|label ?|.* )?(id|idx|index)|label|class|no\.?|#|")
_SPACED = (r"(.*\S)\s+(\S*\d ?%?)", r"(\S+)\s+(.*)")
_REMEDY = "Write one class a line, and any weights under the heading 'class,weight'."


def read_prior(path: str | os.PathLike[str], classes: Sequence[str]) -> dict[str, float]:
    """Each listed name's share, summing to 1. Names with no weights share equally.

    Of the ways to split the file into columns, those count that find the most of `classes`.
    """
    known = set(map(loose_name, classes))
    with plain.reading(path) as text:
        value = plain.literal(text)
        tables = list(_tables(plain.lines(text))) if value is None else [_rows(value)]
        splits = [(table, *_name_column(table, known)) for table in tables]
        splits.sort(key=lambda split: -split[2])
        least = splits[0][2] if len(plain.lines(text)) > 1 else 0  # One line has no title to skip.
        readings, faults = [], []
        for table, at, found in splits:
            try:
                readings += list(_readings(table, at, classes)) if found >= least else []
            except InputError as fault:
                faults.append(fault)
        if not readings:
            raise faults[0]
        return plain.only(readings, _REMEDY)


def _tables(lines: list[str]) -> Iterator[plain.Table]:
    one_line = [plain.cells(lines[0], between) for between in "\t;,"] if len(lines) == 1 else []
    for items in (lines, *(items for items in one_line if len(items) > 1)):
        for separator in plain.SEPARATORS:
            if any(separator in item for item in items):
                yield [plain.cells(item, separator) for item in items]
        whole = [plain.bare(item) for item in items]
        for pattern in _SPACED:
            parts = [re.fullmatch(pattern, item) for item in whole]
            yield [list(p.groups()) if p else [item] for p, item in zip(parts, whole, strict=True)]
        yield [[item] for item in whole]


def _rows(value: Any) -> plain.Table:
    if isinstance(value, Mapping) and len(value) == 1:
        inner = next(iter(value.values()))
        value = inner if isinstance(inner, Mapping | list) else value
    items: Any = list(value.items()) if isinstance(value, Mapping) else value
    items = list(items) if isinstance(items, list | tuple | set) else [items]
    if items and all(isinstance(item, Mapping) for item in items):
        items = [list(items[0]), *([item.get(key) for key in items[0]] for item in items)]
    rows = [item if isinstance(item, list | tuple) else [item] for item in items]
    # A JSON number is never in doubt, which an exponent tells the parser.
    return [[f"{c:.16e}" if type(c) is float else str(c).strip() for c in row] for row in rows]


def _name_column(table: plain.Table, known: set[str]) -> tuple[int, int]:
    """The first column with the most classes in it, and how many those are."""
    width = min(max(map(len, table), default=1), 32) or 1
    found = [len(known & {*map(loose_name, plain.column(table, at))}) for at in range(width)]
    return found.index(max(found)), max(found)


def _readings(table: plain.Table, at: int, classes: Sequence[str]) -> Iterator[dict[str, float]]:
    heading, rows = _without_titles(table, at, set(map(loose_name, classes)))
    names = plain.column(rows, at)
    has_total = loose_name("".join(names[-1:])) in {"total", "grand total", "sum"} - {*classes}
    names = names[: len(names) - has_total]
    if not names or all(is_weight(name) and name not in classes for name in names):
        raise InputError("it has no class names. Write lines such as 'cat, 3'.")
    plain.distinct(names)
    indices = [str(index) for index in match_classes(names, classes)]
    titles = dict(enumerate(heading))
    others = [c for c in range(max(map(len, rows))) if c != at and any(plain.column(rows, c))]
    weighty = [c for c in others if plain.is_heading(titles.get(c, ""), _WEIGHT_HEADING)]
    if len(heading) > 1:  # Headed columns of indices or remarks say nothing of weight.
        others = [c for c in others if not plain.is_heading(titles.get(c, "?"), _INDEX_HEADING)]
        others = [c for c in others if any(map(is_weight, plain.column(rows, c)))]
    if not others and not weighty:
        yield dict.fromkeys(names, 1 / len(names))
    for c in weighty[:1] or others:
        written = plain.column(rows, c)
        counts = [[str(n + first) for n in range(len(rows))] for first in {0, int(c < at)}]
        if not weighty and written in (indices, *counts):  # These may only number the classes.
            yield dict.fromkeys(names, 1 / len(names))
        weights = parse_weights(dict(zip(plain.column(rows, at), written, strict=True)))
        total = sum(weights[name] for name in names)
        if has_total and not math.isclose(2 * total, sum(weights.values()), rel_tol=0.02):
            raise InputError("its total is not the sum of the weights. Correct it, or remove it.")
        if not total:
            raise InputError("no class has a weight above 0. List the classes that occur.")
        yield {name: weights[name] / total for name in names}


def _without_titles(table: plain.Table, at: int, known: set[str]) -> tuple[list[str], plain.Table]:
    """The heading, and the list, which keeps a class whose spelling is amiss."""
    names = [loose_name(name) for name in plain.column(table[: plain.MOST_TITLE_LINES + 1], at)]
    weighted, start = any(len(row) > 1 and any(map(is_weight, row)) for row in table[-1:]), 0
    for index, (name, row) in enumerate(zip(names, table, strict=False)):
        if name in known:
            break
        is_like_class = any(map(is_weight, row)) or difflib.get_close_matches(name, known, n=1)
        is_title = not is_like_class and (weighted or len(name.split()) > 2)
        if (plain.is_heading(name) and not any(map(is_weight, row))) or (
            is_title and start == index
        ):
            start = index + 1
    headings = [row for row in table[:start] if any(map(plain.is_heading, row))]
    return headings[-1] if headings else [], table[start:]
