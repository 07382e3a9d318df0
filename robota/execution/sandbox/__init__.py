"""Running a command where it can reach only what the rules allow."""
