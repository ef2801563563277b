"""Take a network apart: its head, its frozen prefix and the tail that learns."""
