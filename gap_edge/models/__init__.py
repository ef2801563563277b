"""The PyTorch networks, and the checkpoints that hold them."""
