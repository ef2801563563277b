"""The whole pipeline on digits that need no download."""
