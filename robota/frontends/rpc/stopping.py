"""The end of a server: its exit code, from a signal or from whoever asks first."""

import asyncio
import signal


class Stop:
    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.code: asyncio.Future[int] = loop.create_future()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                loop.add_signal_handler(number, self, 128 + number)

    def __call__(self, code: int = 0) -> None:
        if not self.code.done():
            self.code.set_result(code)
