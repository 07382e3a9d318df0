"""The JSON protocol of docs/rpc.md, and its transport over standard input and output."""
