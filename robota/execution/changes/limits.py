"""How much of a project is copied. Past these limits a change is still seen, but cannot be taken back."""

MAX_FILES = 300_000  # that are not ignored
MAX_TOTAL_BYTES = 4_000_000_000  # of those, without the large ones
MAX_SECONDS = 60.0  # likewise
LARGE_FILE_BYTES = 1_000_000  # a larger file is cloned or streamed, and never held in memory to be kept
# Data is what is large or ignored. It has limits of its own, so that it never costs the source its cover.
MAX_DATA_BYTES = 4_000_000_000
MAX_DATA_FILES = 50_000
MAX_IGNORED_NAMES = 5_000  # in the ignored folders whose files are not kept
MAX_SEARCHED_NAMES = 50_000  # likewise, where a rule such as `*.pem` could match
