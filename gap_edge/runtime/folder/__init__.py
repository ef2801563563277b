"""The adapted folder: its models, its records and rollback."""
