"""How fast one training step is, and how much memory it takes, in gap-edge and its rivals."""
