"""A terminal coding agent whose permission rules mean what they say."""

__version__ = "0.1.0"
