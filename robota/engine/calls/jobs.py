"""Telling the user and the model what becomes of commands that go on in the background."""

from collections.abc import Awaitable, Callable

from robota.engine.lifetimes import Setup
from robota.execution.process.jobs import Job


def follow_job(setup: Setup, release: Callable[[], Awaitable[list[str]]] | None, id: int) -> None:
    """`release` takes back the job's sandbox, and returns what the model should know of that."""

    async def report(job: Job) -> None:
        notices = await release() if release else []
        if not setup.session.jobs.closing:
            command = " ".join(job.command.split())
            text = f"Job {job.id} has ended: {command[:80]}" + (f" ({job.ending})" if job.ending else "")
            setup.notice(text)
            setup.tell("\n".join([f"{text}. Its output is in {job.log}", *notices]))

    setup.session.jobs.when_ended(id, report)


def report_planted(setup: Setup, notices: list[str]) -> None:
    for notice in notices:
        setup.notice(notice)
        setup.tell(notice)
