"""What moved while something ran, in the project's files and in git's state."""
