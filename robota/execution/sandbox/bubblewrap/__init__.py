"""The back end for Linux: mounts and namespaces, made by bubblewrap."""
