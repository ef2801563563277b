"""Source training, the replicator's GAN and the reference loop, in PyTorch."""
