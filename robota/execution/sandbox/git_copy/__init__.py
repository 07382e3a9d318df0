"""The private copy of `.git` that confined commands work on, and how their work reaches the real one."""
