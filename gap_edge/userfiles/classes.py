"""Read a model's class names, in the order of its outputs."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from gap_edge.errors import InputError
from gap_edge.photos.names import loose_name
from gap_edge.userfiles import text as plain

CLASS_KEYS = (
    *("class_to_idx", "idx_to_class", "classes", "class_names", "id2label", "label2id"),
    *("label_names", "labels", "names"),
)
_INDEX_HEADINGS = {"id", "idx", "index", "class id", "class index", "number", "no", "#"}
_INDEX = re.compile(r"\d{1,9}")
_MOST_TITLE_LINES = 5


def read_classes(path: str | os.PathLike[str], count: int | None = None) -> list[str]:
    """The names in a file: one a line, a JSON list, or a mapping between names and indices.

    `count`, the number of the model's outputs, is checked, and tells a heading from a class.
    """
    with plain.reading(path) as text:
        if plain.is_json(text):
            names = class_names(plain.parse_json(text))
        else:
            names = _checked(_from_lines([line.text for line in plain.content_lines(text)], count))
        if count is not None and len(names) != count:
            raise InputError(
                f"it names {len(names)} classes, from {names[0]!r} to {names[-1]!r}, but the "
                f"model has {count} outputs. Give one name for each output, in their order."
            )
        return names


def class_names(value: object) -> list[str]:
    """The names in a list, a name-to-index or index-to-name mapping, or a dict that holds one."""
    if isinstance(value, Mapping):
        holders = [key for key in CLASS_KEYS if isinstance(value.get(key), Mapping | list)]
        value = value[holders[0]] if holders else value
    if isinstance(value, list | tuple):
        return _checked([_name(item) for item in value])
    if not isinstance(value, Mapping):
        raise InputError("it holds no list of names. Write one class name a line.")
    if all(type(index) is int for index in value.values()):
        return _checked(_by_index([(index, _name(name)) for name, index in value.items()]))
    if all(_INDEX.fullmatch(str(index)) for index in value):
        return _checked(_by_index([(int(index), _name(name)) for index, name in value.items()]))
    if all(_INDEX.fullmatch(str(index)) for index in value.values()):
        return _checked(_by_index([(int(index), _name(name)) for name, index in value.items()]))
    raise InputError(
        'its mapping has no class indices. Write {"cat": 0, "dog": 1} or {"0": "cat", "1": "dog"}.'
    )


def _from_lines(lines: list[str], count: int | None) -> list[str]:
    if len(lines) == 1:
        return max((plain.cells(lines[0], separator) for separator in "\t;,"), key=len)
    for separator in plain.SEPARATORS:
        if names := _from_table([plain.cells(line, separator) for line in lines]):
            return names
    names = [plain.whole_line(line) for line in lines]
    if len(names) != count and (plain.is_name_heading(names[0]) or names[0].endswith(":")):
        names = names[1:]
    return _without_line_numbers(names)


def _from_table(rows: list[list[str]]) -> list[str] | None:
    """The names in a table of names and indices. With headings, it may have more than those."""
    for at, row in enumerate(rows[:_MOST_TITLE_LINES]):
        names = [column for column, cell in enumerate(row) if plain.is_name_heading(cell)]
        indices = [column for column, cell in enumerate(row) if loose_name(cell) in _INDEX_HEADINGS]
        has_data = any(_INDEX.fullmatch(cell) for cell in row)
        if names and not has_data:
            rows = rows[at + 1 :]
            if len(row) > 2:
                columns = (indices + names)[:1] + names[-1:]
                rows = [
                    [cells[column] for column in columns if column < len(cells)] for cells in rows
                ]
            break
    if not rows or any(len(row) != 2 for row in rows):
        return None
    for column in (0, 1):
        if all(_INDEX.fullmatch(row[column]) for row in rows):
            return _by_index([(int(row[column]), row[1 - column]) for row in rows])
    return None


def _without_line_numbers(names: list[str]) -> list[str]:
    """Drop the indices of "0 cat", "1 dog". Any other numbers, as in "1 euro", are the name's."""
    split = [name.split(maxsplit=1) for name in names]
    counts_from_0 = all(parts[:1] == [str(index)] for index, parts in enumerate(split))
    rests = [parts[1] for parts in split if len(parts) == 2]
    return rests if counts_from_0 and len(set(rests)) == len(names) else names


def _by_index(pairs: Sequence[tuple[int, str]]) -> list[str]:
    ordered = sorted(pairs)
    first = 1 if ordered and ordered[0][0] == 1 else 0
    for expected, (index, name) in enumerate(ordered, first):
        if index != expected:
            raise InputError(
                f"{name!r} has index {index} where {expected} is due. Number the classes from 0, "
                "with no gap or repeat."
            )
    return [name for _, name in ordered]


def _name(item: object) -> str:
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str):
        item = item[1]  # ImageNet's class index pairs an identifier with each name
    if type(item) not in (str, int):
        raise InputError(f"{item!r:.60} is no class name. Write each name as text in quotes.")
    return str(item).strip()


def _checked(names: list[str]) -> list[str]:
    if len(names) < 2:
        raise InputError("it names fewer than two classes. Write one class name a line.")
    if "" in names:
        raise InputError(f"class {names.index('')} has an empty name. Give it one.")
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise InputError(f"{name!r} is listed {times} times. Give each class its own name.")
    return names
