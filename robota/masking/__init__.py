"""Knowing secrets, and replacing them in text with masks that name them."""
