"""Looking into data from outside, whose shape cannot be relied on."""

from collections.abc import Callable
from typing import Any


def value_at(data: object, path: str) -> object:
    """What a path such as `scripts.test` leads to, or None."""
    for name in path.split("."):
        data = data.get(name) if isinstance(data, dict) else None
    return data


def map_texts(data: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON data with each string changed, except for the keys."""
    if isinstance(data, dict):
        return {key: map_texts(value, change) for key, value in data.items()}
    if isinstance(data, list):
        return [map_texts(item, change) for item in data]
    return change(data) if isinstance(data, str) else data
