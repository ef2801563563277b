"""The paper's tables and its figure 4, on any set laid out as domain/class/image."""
