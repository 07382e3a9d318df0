"""The interactive front end: finished text goes to the scrollback once, and a small live area stays below."""
