"""The method's arithmetic, in PyTorch, written once for experiments and for export."""
