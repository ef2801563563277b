"""A page is one file that loads nothing, and runs no script but its own."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

from gap_edge.errors import InputError
from gap_edge.pages.markup import Html, join, tag
from gap_edge.storage import StrPath, replacing, writing_to

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
SIGNATURE = b"<title>gap-edge: "
"""Near the start of every page that any release has written."""


def asset(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text("utf-8")


def require_page(out: StrPath) -> None:
    """Before the work: refuse a name that is not a page's, or a page that is not ours."""
    path = Path(out)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"This writes a web page, so it cannot be {out}. End --out in .html.")
    with writing_to(path):
        if path.exists() and path.stat().st_size and not _is_ours(path):
            raise InputError(
                f"gap-edge did not write {out}, so it is left alone. Choose another --out."
            )


def write_page(out: StrPath, title: str, *body: object, css: str = "", script: str = "") -> None:
    """`css` goes after the shared style."""
    require_page(out)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"{POLICY}; script-src 'sha256-{digest}'" if script else POLICY
    head = (
        tag("meta", charset="utf-8"),
        tag("title", f"gap-edge: {title}"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("style", Html(asset(__package__, "page.css") + css)),
    )
    content = tag("body", body, script and tag("script", Html(script)))
    page = join(Html("<!doctype html>\n"), tag("html", tag("head", head), content, lang="en"))
    with replacing(Path(out)) as file:
        file.write(page.encode(errors="backslashreplace"))


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return SIGNATURE in file.read(1024)
