"""From a PyTorch classifier to the graphs of a bundle."""
