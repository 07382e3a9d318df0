"""The gate, which judges each call by rules and mode, and the sandbox. Start at `gate.py`."""
