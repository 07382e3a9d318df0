"""What the Messages API refuses with a 400. Kept apart from the tables in robota, so that it checks them."""

import base64
import hashlib
import json
import re

THINKING_BLOCKS = ("thinking", "redacted_thinking")
FIELDS = {"model", "max_tokens", "messages", "system", "tools", "tool_choice", "stream", "thinking"}
FIELDS |= {"output_config", "cache_control", "metadata", "stop_sequences"}
BLOCKS = {
    "user": r"text|image|document|tool_result",
    "assistant": r"(?!(compaction|image|document|tool_result)$)\w+",  # new kinds keep appearing
}
IMAGE_STARTS = {
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}

EFFORTS = ("low", "medium", "high", "xhigh", "max")
# A pattern for the model, its thinking types, its efforts and its longest output. The first match holds.
MODELS = (
    ("haiku-4-5", ("enabled", "disabled"), (), 64_000),
    ("opus-4-5", ("enabled", "disabled"), EFFORTS[:3], 64_000),
    ("-4-6", ("adaptive", "enabled", "disabled"), ("low", "medium", "high", "max"), 128_000),
    ("sonnet-5-5", ("adaptive", "between_tools"), EFFORTS, 128_000),
    ("fable|(opus|sonnet)-5-[56]", ("adaptive",), EFFORTS, 128_000),
    ("claude-", ("adaptive", "disabled"), EFFORTS, 128_000),
    ("", ("adaptive", "enabled", "disabled"), EFFORTS, 10**9),
)


class Rejected(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Rejected(message)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def turns_of(body):
    """Pairs of a role and its blocks. Neighbouring messages of one role count as one."""
    turns = []
    for message in body["messages"]:
        if not turns or turns[-1][0] != message["role"]:
            turns.append((message["role"], []))
        turns[-1][1].extend(blocks_of(message["content"]))
    return turns


def check(body, recorded=b""):
    """Raise Rejected for the first broken rule. Signatures that occur in `recorded` pass unexamined."""
    for name in ("model", "max_tokens", "messages"):
        require(body.get(name), f"{name}: Field required")
    require(body.keys() <= FIELDS, f"{sorted(body.keys() - FIELDS)}: Extra inputs are not permitted")
    for index, message in enumerate(body["messages"]):
        require(message["role"] in BLOCKS, f"messages.{index}.role: unexpected role")
        require(message["content"], f"messages.{index}: all messages must have non-empty content")
    turns = turns_of(body)
    require(turns[0][0] == "user", "messages.0: the first message must use the user role")
    require(turns[-1][0] == "user", "This model does not support assistant message prefill")
    _check_model(body)
    _check_tools(body)
    for block in blocks_of(body.get("system")):
        _check_block(block, "system")
    for index, (role, blocks) in enumerate(turns):
        for position, block in enumerate(blocks):
            where = f"messages.{index}.content.{position}"
            require(re.fullmatch(BLOCKS[role], block["type"]), f"{where}: unexpected `{block['type']}` block")
            _check_block(block, where)
        if role == "assistant":
            require(
                blocks[-1]["type"] != "thinking", f"messages.{index}: the final block cannot be `thinking`"
            )
    _check_pairs(turns)
    _check_cache_marks(body, turns)
    if any(block["type"] in THINKING_BLOCKS for _, blocks in turns for block in blocks):
        _check_signatures(body, turns, recorded)


def _check_model(body):
    types, efforts, longest = next(rest for pattern, *rest in MODELS if re.search(pattern, body["model"]))
    require(0 < body["max_tokens"] <= longest, f"max_tokens: {body['max_tokens']} > {longest}")
    thinking, effort = body.get("thinking", {}), body.get("output_config", {}).get("effort")
    kind = thinking.get("type")
    require(not thinking or kind in types, f"thinking.type: `{kind}` is not supported for this model")
    require(not effort or effort in efforts, f"output_config.effort: `{effort}` is not supported here")
    if kind == "enabled":
        require(
            1024 <= thinking["budget_tokens"] < body["max_tokens"],
            "thinking.budget_tokens: must be at least 1024 and less than max_tokens",
        )
    if kind == "disabled":
        require(len(thinking) == 1, "thinking.disabled: Extra inputs are not permitted")
        require(effort not in ("xhigh", "max"), f"output_config.effort: `{effort}` needs thinking")


def _check_tools(body):
    names = [tool["name"] for tool in body.get("tools", ())]
    require(len(set(names)) == len(names), "tools: Tool names must be unique")
    for index, tool in enumerate(body.get("tools", ())):
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]), f"tools.{index}.name: malformed")
        require(tool["input_schema"].get("type") == "object", f"tools.{index}.input_schema: not an object")
    if choice := body.get("tool_choice"):
        require(names, "tool_choice may only be specified while providing tools")
        require(choice["type"] in ("auto", "none"), "tool_choice: this model cannot be forced to use a tool")


def _check_block(block, where):
    match block["type"]:
        case "text":
            require(block["text"].strip(), f"{where}: text content blocks must contain non-whitespace text")
        case "image":
            source = block["source"]
            start = IMAGE_STARTS.get(source["media_type"])
            require(len(source["data"]) <= 10 * 2**20, f"{where}.image.source.base64: image exceeds 10 MB")
            require(
                start and base64.b64decode(source["data"][:16]).startswith(start),
                f"{where}.image.source.base64: Could not process image",
            )
        case "tool_use":
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), f"{where}.tool_use.id: malformed")
            require(0 < len(block["name"]) <= 200, f"{where}.tool_use.name: must have 1 to 200 characters")
            require(isinstance(block["input"], dict), f"{where}.tool_use.input: must be an object")
        case "tool_result":
            inner = blocks_of(block.get("content") or [])
            if block.get("is_error"):
                require(inner, f"{where}.tool_result: content cannot be empty if `is_error` is true")
                require(
                    all(part["type"] == "text" for part in inner),
                    f"{where}.tool_result: all content must be type `text` if `is_error` is true",
                )
            for position, part in enumerate(inner):
                _check_block(part, f"{where}.tool_result.content.{position}")


def _check_pairs(turns):
    seen, waiting = set(), []
    for index, (_, blocks) in enumerate(turns):
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        orphans = set(answered) - set(waiting)
        require(not orphans, f"messages.{index}: unexpected `tool_use_id` in `tool_result` blocks: {orphans}")
        require(len(set(answered)) == len(answered), f"messages.{index}: each call must have a single result")
        missing = set(waiting) - {block.get("tool_use_id") for block in blocks[: len(answered)]}
        require(
            not missing,
            f"messages.{index - 1}: `tool_use` ids were found without `tool_result` blocks "
            f"immediately after: {missing}",
        )
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for call_id in waiting:
            require(call_id not in seen, f"messages.{index}: `tool_use` ids must be unique")
            seen.add(call_id)


def _check_cache_marks(body, turns):
    places = [body, *body.get("tools", ()), *blocks_of(body.get("system"))]
    places += [block for _, blocks in turns for block in blocks]
    marked = [place for place in places if place.get("cache_control")]
    require(len(marked) <= 4, f"A maximum of 4 blocks with cache_control may be provided: {len(marked)}")
    for place in marked:
        require(place["cache_control"]["type"] == "ephemeral", "cache_control.type: must be `ephemeral`")
        require(place.get("type") not in THINKING_BLOCKS, "cache_control cannot be set on this block")


def _check_signatures(body, turns, recorded):
    signer = Signer(body)
    for index, (role, blocks) in enumerate(turns):
        for position, block in enumerate(blocks):
            where = f"messages.{index}.content.{position}"
            if block["type"] == "thinking" and not (
                block.get("signature") and block["signature"].encode() in recorded
            ):
                signer.verify(block, where)
            signer.add(role, block)


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Signer:
    """Binds thinking to its text, to all that precedes it, and to the thinking block before it.

    It keeps no secret and no state between requests, so a session can be resumed against another server.
    """

    def __init__(self, body):
        self._content = hashlib.sha256()
        self._previous = "first"
        for tool in sorted(body.get("tools", ()), key=lambda tool: tool["name"]):
            self.add("tools", tool)
        for block in blocks_of(body.get("system")):
            self.add("system", block)

    @classmethod
    def after(cls, body):
        signer = cls(body)
        for role, blocks in turns_of(body):
            for block in blocks:
                signer.add(role, block)
        return signer

    def add(self, role, block):
        if block.get("type") in THINKING_BLOCKS:
            self._previous = _digest(block.get("signature") or block.get("data", ""))
        elif block.get("type") != "text" or block["text"].strip():
            bound = {key: value for key, value in block.items() if key != "cache_control"}
            self._content.update(json.dumps([role, bound], sort_keys=True).encode())

    def sign(self, thought):
        return f"{_digest(thought)}.{self._content.hexdigest()[:16]}.{self._previous}"

    def verify(self, block, where):
        given, expected = block.get("signature", "").split("."), self.sign(block["thinking"]).split(".")
        require(len(given) == 3, f"{where}: Invalid `signature` in `thinking` block")
        require(given[0] == expected[0], f"{where}: `thinking` blocks cannot be modified")
        # The oldest thinking may be left out, so the first block that is left may have had any predecessor.
        require(
            given[1] == expected[1] and expected[2] in ("first", given[2]),
            f"{where}: Invalid `signature` in `thinking` block. It is bound to a different conversation.",
        )
