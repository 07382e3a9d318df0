"""From files, variables and flags to one `Settings`, less what waits for trust. Start at `load.py`."""
