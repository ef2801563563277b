"""What the three kinds of file share: text, JSON, lines and cells."""

import ast
import csv
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from gap_edge.errors import InputError
from gap_edge.photos.names import loose_name

MAX_CHARACTERS = 2_000_000
SEPARATORS = "\t;|,:="

NAME_HEADINGS = {
    *("class", "classes", "class name", "class names", "classname", "name", "names"),
    *("label", "labels", "category", "categories"),
}
# Comments, code fences and Excel's separator hint. "#1 seed" is a name.
_ASIDE = re.compile(r"^[ \t]*(#([ \t#].*)?|//.*|```\w*|sep=.)$", re.MULTILINE)
_EMPTY_ROW_OR_RULE = re.compile(r"[\s,;\"]*|[\s|:=+-]{3,}")


class Line(NamedTuple):
    number: int
    text: str


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[str]:
    """A file's text, less comments. An InputError raised in parsing it gets the path in front."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} is past the limit of {MAX_CHARACTERS:,} characters.")
    text = _ASIDE.sub("", text)
    if not content_lines(text):
        raise InputError(f"{path} is empty. Check that it was saved.")
    try:
        yield text
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def is_json(text: str) -> bool:
    """Whether this is meant as a list or mapping, unlike a name such as "[unknown]"."""
    return re.match(r"""\s*(\{|\[\s*(["'\[\]{\d]|$))""", text) is not None


def parse_json(text: str) -> object:
    """JSON, or a list or dict as Python prints it."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg})"
    except (RecursionError, ValueError):
        problem = "the JSON is nested too deeply or holds too long a number"
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        if isinstance(tree, ast.Dict):
            return _without_repeats(
                [
                    (ast.literal_eval(key or ""), ast.literal_eval(value))
                    for key, value in zip(tree.keys, tree.values, strict=True)
                ]
            )
        return list(ast.literal_eval(tree))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(f"{problem}. Correct it there.") from None


def content_lines(text: str) -> list[Line]:
    """The lines that are not blank, rules or a spreadsheet's empty rows."""
    lines = (Line(number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    return [line for line in lines if not _EMPTY_ROW_OR_RULE.fullmatch(line.text)]


def cells(text: str, separator: str) -> list[str]:
    """The cells of one line, unquoted, less any empty ones at its ends."""
    try:
        row = next(
            csv.reader([text.strip(f"{separator} ")], delimiter=separator, skipinitialspace=True),
            [],
        )
    except csv.Error:
        row = [text]
    row = [cell.strip() for cell in row]
    while row and not row[-1]:
        row.pop()
    return row


def whole_line(text: str) -> str:
    """A line as one name, without a spreadsheet's quotes and empty cells or a list's bullet."""
    name = re.sub(r"^[-*•]\s+", "", text.strip(",; \t"))
    quoted = re.fullmatch(r'"((?:[^"]|"")*)"', name)
    return quoted[1].replace('""', '"').strip() if quoted else name


def is_name_heading(text: str) -> bool:
    return loose_name(text).rstrip(":") in NAME_HEADINGS


def _without_repeats(pairs: list[tuple[object, object]]) -> dict[object, object]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InputError(f"{key!r} is given {count} times. Keep one.")
    return dict(pairs)
