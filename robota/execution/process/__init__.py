"""Running commands: their processes, their output, and the jobs that outlive a call."""
