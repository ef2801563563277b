"""Source training, its checkpoint and the replicator's GAN, in PyTorch."""
