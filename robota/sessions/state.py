"""What a session's entries add up to. The same code follows a live session and restores a stored one."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from robota.core.messages import (
    OPAQUE,
    Checklist,
    Json,
    Message,
    Plan,
    Reply,
    Todo,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
    wrap_note,
)
from robota.sessions import entries
from robota.sessions.history import FileHistory
from robota.system.nested import map_texts
from robota.system.text import clean

BYTES_PER_TOKEN = 3  # on the low side, so that an estimate errs towards compacting early
_IMAGE_TOKENS = 2000
_LEFT_OUT = "[Left out: the model declined a request that held this.]"


@dataclass(slots=True)
class Conversation:
    """The messages that the next request carries. Whatever is added, they stay acceptable to the service."""

    messages: list[Message] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    # The notes with a topic that the messages carry, each with its message's number.
    notes: list[tuple[int, entries.Note]] = field(default_factory=list)
    open_calls: dict[str, ToolCall] = field(default_factory=dict)
    tokens: int = 0  # the service's last count, plus an estimate for what came after it
    prefix_tokens: int = 0

    def add(self, number: int, message: Message) -> None:
        # The repairs here are needed only where a line of the log was damaged.
        if isinstance(message, ToolResult):
            if self.open_calls.pop(message.call_id, None) is None:
                return
        else:
            for call in list(self.open_calls.values()):
                self.add(
                    number - 1, ToolResult("The result was lost.", True, call_id=call.id, tool=call.name)
                )
        if isinstance(message, Reply) and not self.messages:
            self.add(number - 1, UserMessage("", notes=("The first message was lost.",)))
        self.messages.append(message)
        self.numbers.append(number)
        self.tokens += estimate_tokens(message)
        if isinstance(message, Reply):
            self.open_calls = {call.id: call for call in message.calls}
            if message.usage.prompt_tokens:
                self.tokens = message.usage.prompt_tokens + message.usage.output_tokens

    def cut(self, entry: entries.Compacted) -> None:
        kept = [pair for pair in zip(self.numbers, self.messages, strict=True) if pair[0] >= entry.keep_from]
        self.notes = [(number, note) for number, note in self.notes if number >= entry.keep_from]
        self.numbers = [0, *(number for number, _ in kept)]
        self.messages = [UserMessage("", notes=(entry.note,)), *(message for _, message in kept)]
        self.drop_thinking()

    def leave_out_turn(self, turn: int) -> None:
        """What the model did in the turn stays, as it may have changed files."""
        numbered = list(zip(self.numbers, self.messages, strict=True))
        last_reply = max((number for number, it in numbered if isinstance(it, Reply)), default=0)
        for index, (number, message) in enumerate(numbered):
            if isinstance(message, ToolResult) and number > last_reply:
                self.messages[index] = replace(message, text=_LEFT_OUT, images=(), seen={})
            elif isinstance(message, UserMessage) and number >= turn:
                own = list(message.notes[: len(message.notes) - message.attached])
                own += [_LEFT_OUT] if message.typed and number < last_reply else []
                self.messages[index] = replace(message, text="", images=(), notes=tuple(own), attached=0)
        if last_reply > turn:
            self.drop_thinking()  # it is signed against the prompt
        self._recount()

    def _recount(self) -> None:
        self.tokens = self.prefix_tokens + sum(map(estimate_tokens, self.messages))

    def drop_thinking(self) -> None:
        self.messages = list(map(_without_thinking, self.messages))
        self._recount()

    def drop_images(self) -> None:
        self.messages = list(map(_without_images, self.messages))
        self.drop_thinking()  # it is signed against the images too


@dataclass(slots=True)
class State:
    conversation: Conversation = field(default_factory=Conversation)
    history: FileHistory = field(default_factory=FileHistory)
    cwd: str = ""
    created: float = 0
    title: str = ""  # the start of the first prompt
    chosen: dict[str, str] = field(default_factory=dict)
    level_is_newer: bool = False  # a thinking level was chosen after the mode, and so wins over the mode's
    prefix: entries.NewPrefix | None = None
    files: dict[str, str] = field(default_factory=dict)
    notes: list[entries.Note] = field(default_factory=list)  # waiting for the next user message
    announce: bool = True  # the model has yet to hear the mode, the plan and the checklist
    plan: Plan | None = None
    todos: tuple[Todo, ...] = ()
    turn: int = 0  # the entry number of the newest prompt
    request: list[str] = field(default_factory=list)  # that prompt and its steers
    skills: dict[str, str] = field(default_factory=dict)  # those that the last compaction carried over
    started_calls: set[str] = field(default_factory=set)
    seen: dict[str, str] = field(default_factory=dict)
    damaged_lines: int = 0
    last_model: str = ""
    usage: Usage = field(default_factory=Usage)
    cost: float = 0
    unpriced: bool = False  # `cost` leaves out a request whose price was unknown

    @classmethod
    def of(cls, log: Iterable[entries.Numbered]) -> "State":
        state = cls()
        for number, entry in log:
            state.apply(number, entry)
        return state

    @property
    def name(self) -> str:
        return clean(self.chosen.get("name") or self.title)

    def mask(self, mask: Callable[[str], str]) -> bool:
        """For secrets that were stored before they were known. True if the next request held one."""
        before = (self.conversation.messages, self.prefix)
        self.conversation.messages = [_masked(message, mask) for message in before[0]]
        for message in before[0]:  # so that a secret which an edit took out can still be put elsewhere
            if isinstance(message, ToolResult) and message.masked_diff:
                mask(message.diff)
        self.request = list(map(mask, self.request))
        if self.prefix:
            prefix = replace(self.prefix.prefix, system=mask(self.prefix.prefix.system))
            self.prefix = replace(self.prefix, prefix=prefix)
        return before != (self.conversation.messages, self.prefix)

    def told(self, topic: entries.Topic) -> list[entries.Note]:
        """The notes on a topic that the model has or is about to get, oldest first.

        One that a compaction or a rewind took away is not among them.
        """
        notes = (*(note for _, note in self.conversation.notes), *self.notes)
        return [note for note in notes if note.topic == topic]

    def last_told(self, topic: entries.Topic) -> entries.Note | None:
        return next(reversed(self.told(topic)), None)

    def apply(self, number: int, entry: entries.Entry) -> None:
        match entry:
            case UserMessage() | Reply() | ToolResult():
                self._add_message(number, entry)
            case entries.NewPrefix() | entries.Compacted() | entries.Dropped() | entries.Damaged():
                self._reshape(entry)
            case (
                entries.Watching()
                | entries.Checked()
                | entries.Changed()
                | entries.Reversing()
                | entries.Undone()
                | entries.Redone()
            ):
                self.history.add(number, entry)
                self.announce |= isinstance(entry, entries.Undone) and entry.rewind_to is not None
            case entries.Refused():
                self.conversation.leave_out_turn(self.turn)
                self._know_only_what_is_sent()
                self.request, self.announce = [], True
            case entries.Spent():
                self.last_model = entry.model
                self.usage += entry.usage
                self.cost += entry.cost or 0
                self.unpriced |= entry.cost is None
            case _:
                self._remember(entry)

    def _add_message(self, number: int, message: Message) -> None:
        self.conversation.add(number, message)
        if isinstance(message, ToolResult):
            self.started_calls.discard(message.call_id)
            self.seen.update(message.seen)
        elif isinstance(message, UserMessage):
            # Where a damaged line took the message that carried a note, the model does not have it.
            sent = (note for note in self.notes if note.topic and wrap_note(note.text) in message.notes)
            self.conversation.notes += [(number, note) for note in sent]
            self.notes, self.announce = [], False
            if message.typed and not message.steer:
                self.turn, self.request = number, []
                self.title = self.title or " ".join(message.text.split())[:60]
            if message.text:
                self.request.append(message.text)

    def _reshape(self, entry: entries.Entry) -> None:
        match entry:
            case entries.NewPrefix(prefix):
                self.prefix, self.files = entry, entry.files
                size = len(prefix.system.encode(errors="replace")) + len(json.dumps(prefix.tools))
                self.conversation.prefix_tokens = size // BYTES_PER_TOKEN
                self.conversation.drop_thinking()
            case entries.Compacted():
                self.conversation.cut(entry)
                self.announce, self.skills = True, entry.skills
                self._know_only_what_is_sent()
            case entries.Damaged():
                self.damaged_lines = entry.lines
                self.conversation.drop_thinking()
            case entries.Dropped("thinking"):
                self.conversation.drop_thinking()
            case entries.Dropped("image"):
                self.conversation.drop_images()

    def _know_only_what_is_sent(self) -> None:
        """A file whose content is no longer in the history is not one that the model may replace."""
        kept = (message for message in self.conversation.messages if isinstance(message, ToolResult))
        self.seen = {path: digest for result in kept for path, digest in result.seen.items()}

    def _remember(self, entry: entries.Entry) -> None:
        match entry:
            case entries.Opened():
                self.cwd, self.created = entry.cwd, self.created or entry.time
                self.history.place = entry
            case entries.Chosen():
                self.chosen[entry.what] = entry.value
                self.announce |= entry.what == "mode"
                if entry.what in ("mode", "thinking"):
                    self.level_is_newer = entry.what == "thinking"
            case entries.Judged(outcome="allowed" | "approved"):
                self.started_calls.add(entry.call_id)
            case entries.Note():
                self.notes.append(entry)
                self.files = self.files if entry.files is None else entry.files
            case Plan():
                self.plan, self.todos = entry, tuple(map(Todo, entry.steps))
                self.announce |= entry.edited
            case Checklist():
                self.todos = entry.todos


def estimate_tokens(message: Message) -> int:
    if isinstance(message, Reply):
        own = [block for block in message.content if block.get("type") != OPAQUE]  # those repeat the rest
        return len(json.dumps(own)) // BYTES_PER_TOKEN
    texts = (message.text, *message.notes) if isinstance(message, UserMessage) else (message.text,)
    size = sum(len(text.encode(errors="replace")) for text in texts)
    return 20 + size // BYTES_PER_TOKEN + _IMAGE_TOKENS * len(message.images)


def _masked(message: Message, mask: Callable[[str], str]) -> Message:
    if isinstance(message, Reply):
        return replace(message, content=tuple(map_texts(list(message.content), mask)))
    if isinstance(message, UserMessage):
        return replace(message, text=mask(message.text), notes=tuple(map(mask, message.notes)))
    return replace(message, text=mask(message.text))


def _without_thinking(message: Message) -> Message:
    if not isinstance(message, Reply):
        return message
    kept = (block for block in message.content if not _is_thinking(block))
    return replace(message, content=tuple(kept))


def _is_thinking(block: Json) -> bool:
    kind = block.get("type")
    return kind in ("thinking", "redacted_thinking") or (kind == OPAQUE and bool(block.get("reasoning")))


def _without_images(message: Message) -> Message:
    if isinstance(message, Reply) or not message.images:
        return message
    return replace(message, images=(), text=f"{message.text}\n[An image was here. The service rejected it.]")
