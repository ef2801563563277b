"""Read a prior: the classes that a device sees, and perhaps how often."""

import difflib
import math
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gap_edge.errors import InputError
from gap_edge.photos.names import loose_name
from gap_edge.userfiles import text as plain
from gap_edge.userfiles.weights import is_weight, parse_weights

_WEIGHT_HEADING = re.compile(
    r"(weight|share|prior|prob(ability)?|proportion|fraction|freq(uency)?|count|percent(age)?|%"
    r"|photo|image|n|p)s?( ?\(.*\)| ?%)?"
)
_SPACES = " "


class _Row(NamedTuple):
    line: plain.Line
    name: str
    weight: str | None = None
    is_heading: bool = False


def read_prior(
    path: str | os.PathLike[str], classes: Sequence[str] | None = None
) -> dict[str, float]:
    """Each listed name's share, summing to 1. Names with no weights share equally.

    The model's `classes` tell a title from a class, and "room 12" from a weight of 12.
    """
    with plain.reading(path) as text:
        if plain.is_json(text):
            weights = _from_json(plain.parse_json(text))
        else:
            weights = _from_lines(plain.content_lines(text), set(map(loose_name, classes or ())))
        total = sum(weights.values())
        if not total:
            raise InputError("no class has a weight above 0. List the classes that occur.")
        return {name: weight / total for name, weight in weights.items()}


def _from_json(value: object) -> dict[str, float]:
    if isinstance(value, Mapping) and len(value) == 1:
        inner = next(iter(value.values()))
        value = inner if isinstance(inner, Mapping | list) else value
    items = list(value.items()) if isinstance(value, Mapping) else value
    if not isinstance(items, list):
        items = [items]
    if all(type(item) in (str, int) for item in items):
        return dict.fromkeys(_distinct([str(item).strip() for item in items]), 1.0)
    pairs = [_json_pair(item) for item in items]
    _distinct([name for name, _ in pairs])
    # A JSON number is never in doubt, which an exponent tells the parser.
    return parse_weights(
        {name: f"{raw:.16e}" if type(raw) is float else str(raw) for name, raw in pairs}
    )


def _json_pair(item: object) -> tuple[str, object]:
    if isinstance(item, Mapping):
        item = [item[key] for key in sorted(item, key=lambda k: not plain.is_name_heading(str(k)))]
    if not isinstance(item, list | tuple) or len(item) != 2 or type(item[0]) not in (str, int):
        raise InputError(
            f'{item!r:.60} is not a class with its weight. Write {{"cat": 3, "dog": 1}}, or '
            '["cat", "dog"] for equal shares.'
        )
    return str(item[0]).strip(), item[1]


def _from_lines(lines: list[plain.Line], known: set[str]) -> dict[str, float]:
    readings = [[_Row(line, plain.whole_line(line.text)) for line in lines]]
    readings += [_split(lines, separator) for separator in plain.SEPARATORS + _SPACES]
    if len(lines) == 1:
        readings += _as_lists(lines[0])
    rows = _without_titles(max(readings, key=lambda rows: _merit(rows, known)), known)
    if known and rows and all(is_weight(row.name) and row.name not in known for row in rows):
        raise InputError("it has numbers but no class names. Write lines such as 'cat, 3'.")
    _distinct([row.name for row in rows])
    if all(row.weight is None for row in rows):
        return dict.fromkeys((row.name for row in rows), 1.0)
    for row in rows:
        if row.weight is None:
            raise InputError(
                f"line {row.line.number}, {row.line.text!r:.60}, is not a class and a weight like "
                "the others. Give every class a weight or none, and start a title with '# '."
            )
    weights = parse_weights({row.name: row.weight or "" for row in rows})
    last = loose_name(rows[-1].name)
    is_sum = math.isclose(2 * weights[rows[-1].name], sum(weights.values()), rel_tol=0.02)
    if last in ("total", "grand total", "sum") and last not in known and is_sum:
        del weights[rows[-1].name]
    return weights


def _merit(rows: list[_Row], known: set[str]) -> tuple[int, int]:
    """The best reading of a file names the most classes, and then finds the most weights."""
    classes = {loose_name(row.name) for row in rows} & known
    weighted = [row.name for row in rows if row.weight is not None]
    by_spaces_alone = not any(mark in row.line.text for row in rows for mark in plain.SEPARATORS)
    if by_spaces_alone and len(set(weighted)) < len(weighted) and not classes:
        return 0, 0  # "room 1" and "room 2"
    return len(classes), len(weighted) + (len(rows) if len(rows) > 1 and _one_line(rows) else 0)


def _one_line(rows: list[_Row]) -> bool:
    return rows[0].line == rows[-1].line


def _as_lists(line: plain.Line) -> list[list[_Row]]:
    """The readings of one line as "cat, dog" or "cat: 3, dog: 1"."""
    readings = []
    for between in "\t;,":
        items = [plain.Line(line.number, cell) for cell in plain.cells(line.text, between)]
        numbers = sum(is_weight(item.text) for item in items)
        if numbers == len(items) == 2:
            raise InputError(
                f"{line.text!r} could be two classes, or one with its weight. Write one "
                "class a line."
            )
        if numbers in (0, len(items)):
            readings.append([_Row(item, item.text) for item in items])
            readings += [_split(items, separator) for separator in ":=" + _SPACES]
    return [[row._replace(line=line) for row in rows] for rows in readings]


def _split(lines: list[plain.Line], separator: str) -> list[_Row]:
    rows: list[_Row] = []
    columns = None
    for line in lines:
        cells = _cells(line.text, separator)
        if not any(row.weight for row in rows[-1:]) and (found := _heading_columns(cells)):
            columns = found
            rows.append(_Row(line, line.text, is_heading=True))
            continue
        if columns and len(cells) >= -min(columns):
            cells = [cells[column] for column in columns]
        if len(cells) == 2 and is_weight(cells[1]):
            rows.append(_Row(line, plain.whole_line(cells[0]), cells[1]))
        elif len(cells) == 2 and is_weight(cells[0]):
            rows.append(_Row(line, cells[1], cells[0]))
        else:
            rows.append(_Row(line, cells[0] if len(cells) == 2 else plain.whole_line(line.text)))
    return rows


def _cells(text: str, separator: str) -> list[str]:
    if separator != _SPACES:
        return plain.cells(text, separator)
    words = re.sub(r"\s+%", "%", text).split()
    if is_weight(words[0]) and not is_weight(words[-1]):
        return [words[0], " ".join(words[1:])]
    return [" ".join(words[:-1]), words[-1]] if len(words) > 1 else words


def _heading_columns(cells: list[str]) -> tuple[int, int] | None:
    """The columns of names and weights, from the right, as an index column may have no heading."""
    places = list(enumerate(cells, -len(cells)))
    names = [at for at, cell in places if plain.is_name_heading(cell)]
    weights = [at for at, cell in places if _WEIGHT_HEADING.fullmatch(loose_name(cell))]
    return (names[0], weights[0]) if names and weights else None


def _without_titles(rows: list[_Row], known: set[str]) -> list[_Row]:
    """Drop the lines above the list, but never a class whose weight or spelling is amiss."""
    weighted = any(row.weight is not None for row in rows)
    start = max((at + 1 for at, row in enumerate(rows) if row.is_heading), default=0)
    for row in rows[start : start + 3]:
        name = loose_name(row.name)
        if row.weight is not None or name in known:
            break
        titled = plain.is_name_heading(name) or (name.endswith(":") and not weighted)
        no_class = bool(known) and not difflib.get_close_matches(name, known, n=1)
        if not (titled or (no_class and (weighted or len(name.split()) > 2))):
            break
        start += 1
    return rows[start:]


def _distinct(names: list[str]) -> list[str]:
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"{name!r} is listed {times} times. Keep one.")
    return names
