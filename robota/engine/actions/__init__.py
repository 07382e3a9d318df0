"""What the user can do between runs: choose, switch sessions, give trust and undo."""
