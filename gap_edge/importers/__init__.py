"""Someone else's classifier as an nn.Module, from each kind of file that can hold one."""

from gap_edge.importers.foreign import Foreign
from gap_edge.importers.reading import read_file
from gap_edge.importers.restoring import examine, restore

__all__ = ["Foreign", "examine", "read_file", "restore"]
