"""Running a call, and finding out what it did: its processes, its sandbox and its changes."""
