"""Commands that go on after their call has returned."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from robota.core.errors import UsageError
from robota.execution.process.process import describe_exit
from robota.execution.process.shell import ShellProcess

_LAST_BYTES = 24_000


@dataclass(frozen=True, slots=True)
class Job:
    id: int
    pid: int
    command: str
    log: Path
    running: bool
    ending: str = ""  # such as "Exit code 1"; empty while it runs, or where that is not known


class Jobs:
    def __init__(self) -> None:
        self._processes: dict[int, ShellProcess] = {}
        self._endings: dict[int, str] = {}
        self._followers: set[asyncio.Task[None]] = set()
        self.closing = False

    def adopt(self, process: ShellProcess) -> Job:
        """From now on the output goes to the log alone, whose last line will say how the command ended."""
        output = process.output
        output.listener = None
        output.start_log()
        left_behind = process.exited.is_set() and process.survivor
        id = len(self._processes) + 1

        def note_the_end(task: "asyncio.Task[None]") -> None:
            self._endings[id] = process.stopped_because or (
                "" if left_behind else describe_exit(process.exit_code)
            )
            ending = self._endings[id] and f" {self._endings[id]}."
            output.add(f"\n[The job has ended.{ending}]\n".encode())
            output.flush()

        process.ended.add_done_callback(note_the_end)
        self._processes[id] = process
        return self.list()[-1]

    def when_ended(self, id: int, then: Callable[[Job], Awaitable[None]]) -> None:
        async def follow() -> None:
            await asyncio.wait([self._processes[id].ended])
            await then(self.list()[id - 1])

        self._followers.add(task := asyncio.create_task(follow()))
        task.add_done_callback(self._followers.discard)

    def list(self) -> list[Job]:
        return [
            Job(
                id,
                each.survivor or each.pid,
                each.command,
                each.output.log,
                not each.ended.done(),
                self._endings.get(id, ""),
            )
            for id, each in self._processes.items()
        ]

    async def stop(self, id: int | str) -> None:
        await self._find(id).stop()

    def last_lines(self, id: int | str, most: int) -> Sequence[str]:
        output = self._find(id).output.text(_LAST_BYTES, for_model=False)
        return [line for line in output.split("\n") if line.strip()][-most:]

    def _find(self, id: int | str) -> ShellProcess:
        """Takes the id as a number, or as the user typed it."""
        by_name = {str(number): process for number, process in self._processes.items()}
        if str(id) not in by_name:
            raise UsageError(f"There is no job {id}. /jobs lists them.")
        return by_name[str(id)]

    async def close(self) -> None:
        self.closing = True
        await asyncio.gather(*(process.stop() for process in self._processes.values()))
        await asyncio.gather(*self._followers)
