"""Holding a call to the rules by what it did. Start with `inspection.py`, then `put_back.py`."""
