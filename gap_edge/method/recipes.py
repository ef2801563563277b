"""The methods that a bundle carries."""

from gap_edge.method.auto import auto
from gap_edge.method.gap import gap
from gap_edge.method.recipe import Recipe
from gap_edge.method.source import Source


def recipes(source: Source) -> dict[str, Recipe]:
    return {"gap": gap(source), "auto": auto(source)}
