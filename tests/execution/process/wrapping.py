from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Wrapping:
    """A `Confine` that only changes the argv."""

    wrap: Callable
    namespace = None
    disks = ()
