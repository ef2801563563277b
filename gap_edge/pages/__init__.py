"""What the HTML pages share. It runs on the base install, and users' text stays text in it."""

from gap_edge.pages.document import asset, require_page, write_page
from gap_edge.pages.markup import Html, fact, join, name, table, tag, with_code

__all__ = [
    "Html",
    "asset",
    "fact",
    "join",
    "name",
    "require_page",
    "table",
    "tag",
    "with_code",
    "write_page",
]
