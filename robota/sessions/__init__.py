"""Sessions on disk: a small header and an append-only log each."""
