"""The default method and its rivals on ten kinds of camera roll. See docs/method.md."""
