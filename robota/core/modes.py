"""A mode is data: a policy for the gate, and instructions for the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from robota.core.errors import UsageError
from robota.system.text import nearest

PolicyName = Literal["plan", "default", "acceptEdits", "bypassPermissions"]
POLICIES: tuple[PolicyName, ...] = get_args(PolicyName)  # strictest first


@dataclass(frozen=True, slots=True)
class Mode:
    name: str
    policy: PolicyName
    description: str = ""
    instructions: str = ""
    aliases: tuple[str, ...] = ()
    thinking_level: str | None = None
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    strict: bool = False  # set the general allow lists aside, leaving the mode's own
    asks: bool = True  # if not, whatever would need an approval is denied
    sandboxed: bool = False  # commands run in the sandbox whatever the settings say, and there unasked

    @property
    def read_only(self) -> bool:
        return self.policy == "plan"

    @property
    def bypasses(self) -> bool:
        return self.policy == "bypassPermissions"


_READING = ("Bash(@readonly)",)
_CREDENTIAL_STORES = (
    *(".ssh", ".gnupg", ".password-store", ".local/share/keyrings", ".netrc", ".pgpass", ".vault-token"),
    *(
        ".aws",
        ".azure",
        ".config/gcloud",
        ".kube",
        ".oci",
        ".config/doctl",
        ".terraform.d/credentials.tfrc.json",
    ),
    *(".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli", ".config/hub"),
    *(".npmrc", ".pypirc", ".config/pypoetry/auth.toml", ".local/share/uv/credentials", ".gem/credentials"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".docker/config.json", ".config/containers/auth.json"),
    *(".cache/huggingface/token", ".claude/.credentials.json", ".codex/auth.json"),
)

_BUILT_IN = (
    Mode("default", "default", "ask before edits and commands", aliases=("moderate",)),
    Mode("acceptEdits", "acceptEdits", "edit freely, ask before commands", aliases=("full",)),
    Mode(
        "plan",
        "plan",
        "investigate, then hand over a plan",
        "Change nothing yet. Read the code that the task touches, and ask if the goal is unclear. Then call "
        "SubmitPlan with your approach, its risks and how to verify it, and with short steps in the order in "
        "which you would take them. Stop there: only the user can start the work.",
        aliases=("safe",),
        thinking_level="high",
    ),
    Mode(
        "ask",
        "plan",
        "questions and explanation",
        "Answer the question and change nothing. Check the code before you make a claim about it, cite file "
        "and line, and say what you could not confirm. Only shell commands that read will run.",
        thinking_level="high",
        allow=_READING,
        strict=True,
    ),
    Mode(
        "review",
        "plan",
        "findings ranked P0 to P2",
        "Review and change nothing. Unless told otherwise, the subject is the uncommitted diff; read its "
        "callers too. Report the worst first: P0 breaks behaviour, loses data or opens a hole, P1 should be "
        "fixed before merging, P2 can wait. For each give file and line, the case that fails, and a fix. If "
        "you find nothing, say so. Only shell commands that read will run.",
        aliases=("audit",),
        thinking_level="high",
        allow=_READING,
        strict=True,
    ),
    Mode(
        "build",
        "acceptEdits",
        "implement and verify",
        "Make the change, in the style of the code around it. Keep a checklist if it takes several steps. "
        "Run the project's checks before you call it done, and report what they showed.",
        aliases=("act", "coding"),
    ),
    Mode(
        "debug",
        "acceptEdits",
        "reproduce, find the cause, fix the least",
        "Reproduce the fault before you touch anything. Test one explanation at a time until the evidence "
        "names the cause. Make the smallest change that removes that cause, show that the reproduction now "
        "passes, and take out your temporary logging.",
        aliases=("fix",),
        thinking_level="high",
    ),
    Mode(
        "cowork",
        "default",
        "work that is not code",
        "The task may have nothing to do with software: writing, research, sorting files, working with data. "
        "Give the answer first, in plain words and in the user's language. Use tools where they help.",
    ),
    Mode(
        "auto",
        "acceptEdits",
        "work unasked, in the sandbox",
        allow=_READING,
        deny=tuple(f"Read(~/{path})" for path in _CREDENTIAL_STORES),
        sandboxed=True,
    ),
    Mode("dontAsk", "default", "deny whatever would ask", asks=False),
    Mode("bypassPermissions", "bypassPermissions", "ask only where a rule says so"),
    Mode(
        "yolo",
        "bypassPermissions",
        "end to end, unattended",
        "Nobody is there to answer questions. Take the task to its end, choosing the option that is easiest "
        "to reverse when in doubt, and verify the result. Do nothing destructive that the task does not call "
        "for. Finish with the choices that you made and whatever is left.",
        aliases=("autopilot", "go"),
    ),
)

MODES: Mapping[str, Mode] = {mode.name: mode for mode in _BUILT_IN}


def find_mode(name: str, modes: Mapping[str, Mode] = MODES) -> Mode:
    """Look a mode up by name or alias, in any letter case."""
    known = {alias.casefold(): mode for mode in modes.values() for alias in mode.aliases}
    known |= {mode.name.casefold(): mode for mode in modes.values()}
    if mode := known.get(name.strip().casefold()):
        return mode
    guess = nearest(name, known)
    hint = f" Did you mean {known[guess].name}?" if guess else ""
    raise UsageError(f"Unknown or disabled mode {name!r}.{hint} The modes are: {', '.join(modes)}.")
