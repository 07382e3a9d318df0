"""A terminal coding agent whose permission rules mean what they say.

The names in `__all__` are the public Python API. They load on first use, so the command starts fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from robota.api import check, run
    from robota.core.decisions import Decision, Verdict
    from robota.core.errors import RobotaError
    from robota.core.events import Answer, ApprovalRequested, Delta, Notice, RunEnded, ToolEnded, ToolStarted

__version__ = "0.3.0"
__all__ = [
    "Answer",
    "ApprovalRequested",
    "Decision",
    "Delta",
    "Notice",
    "RobotaError",
    "RunEnded",
    "ToolEnded",
    "ToolStarted",
    "Verdict",
    "check",
    "run",
]


def __getattr__(name: str) -> object:
    if name in __all__:
        for module in ("core.errors", "core.decisions", "core.events", "api"):
            if value := getattr(import_module(f"robota.{module}"), name, None):
                return value
    raise AttributeError(f"module 'robota' has no attribute {name!r}")
