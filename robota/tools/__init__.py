"""The six tools that act on the machine, listed in `registry.py`. None of them judges a permission."""
