"""Keeping what files held before the agent changed them, and putting it back."""
