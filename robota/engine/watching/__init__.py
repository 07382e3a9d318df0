"""Watching whatever runs, for the rules and for undo. Start with `monitor.py`."""
