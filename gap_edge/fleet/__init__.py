"""Pool what many devices learn, and watch them all on one page."""
