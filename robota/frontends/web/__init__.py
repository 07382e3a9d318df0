"""The page of docs/web.md: the protocol over a WebSocket, and the files that show it."""
