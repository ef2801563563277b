"""Find, decode and preprocess photos, the same way on both sides."""
