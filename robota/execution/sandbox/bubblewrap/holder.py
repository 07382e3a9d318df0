"""Holds the session's network namespace open, and hands robota sockets that belong to it.

A socket stays in the namespace in which it was made, so robota can listen and connect in there with no relay.
It is a separate small program, and ends when robota closes the channel or dies.
"""

import os
import socket
import sys


def main(channel: socket.socket) -> None:
    channel.send(b"%d" % os.getpid())
    while family := channel.recv(16):
        try:
            with socket.socket(int(family)) as made:
                socket.send_fds(channel, [b"."], [made.fileno()])
        except OSError:
            channel.send(b"!")


if __name__ == "__main__":
    main(socket.socket(fileno=sys.stdin.fileno()))
