"""What a hook said."""

from dataclasses import dataclass

from robota.core.decisions import Verdict
from robota.core.messages import Json
from robota.settings.hooks import Hook


@dataclass(frozen=True, slots=True)
class HookResult:
    hook: Hook
    verdict: Verdict | None = None  # DENY blocks whatever the event is about
    reason: str = ""
    context: str = ""  # for the model
    message: str = ""  # for the user
    failure: str = ""  # a clause such as "exited with 127"
    halts: bool = False  # the whole run is to end
    new_input: Json | None = None
    new_output: str | None = None

    @property
    def blocks(self) -> bool:
        return self.verdict is Verdict.DENY

    def explain(self, verb: str) -> str:
        return f"{self.hook} {verb}{f': {self.reason}' if self.reason else ''}"
