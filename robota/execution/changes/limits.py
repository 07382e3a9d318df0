"""How much of a project is copied. Past these limits a change is still seen, but cannot be taken back."""

MAX_FILE_BYTES = 10_000_000
MAX_TOTAL_BYTES = 500_000_000
MAX_FILES = 100_000
MAX_SECONDS = 20.0
MAX_IGNORED_FILE_BYTES = 1_000_000
MAX_IGNORED_BYTES = 50_000_000
MAX_IGNORED_NAMES = 5_000
MAX_SEARCHED_NAMES = 50_000  # in ignored folders, where a rule such as `*.pem` could match
