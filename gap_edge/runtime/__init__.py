"""The device side: activation cache, engines, loop and classifier. No PyTorch."""
