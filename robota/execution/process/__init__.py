"""The one spawner, for commands, hooks, servers and workers. What it starts ends however robota ends."""
