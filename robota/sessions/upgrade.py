"""Filling in fields that older entries lack. The wording here is what those releases wrote, and is fixed."""

from robota.core.messages import Json


def upgraded(entry: Json) -> Json:
    if entry["type"] == "user" and "attached" not in entry:
        return entry | {"attached": sum(not it.startswith("<robota>") for it in entry.get("notes", ()))}
    if entry["type"] == "note" and "topic" not in entry:
        return entry | _topic_of(entry["text"])
    if entry["type"] == "watching" and "running" not in entry:
        unknown = {"id": "", "name": "a command", "input": {}, "mode": "", "hook": False}
        return entry | {"running": [unknown | {"approval": {"text": "", "paths": []}}]}
    return entry


def _topic_of(text: str) -> Json:
    if text.startswith("Date: "):
        return {"topic": "surroundings", "subject": text.partition("\nGit status: ")[0]}
    if text.startswith("Bash runs "):
        return {"topic": "sandbox"}
    if text.startswith("MCP tools now:"):
        return {"topic": "servers"}
    if text.startswith("Follow these instructions too, "):
        return {"topic": "instructions", "subject": text.partition(' path="')[2].partition('">\n')[0]}
    return {}
