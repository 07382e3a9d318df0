"""What the pattern of `Tool(pattern)` means, by the kind of thing that the tool touches."""

import os
import re
from collections.abc import Callable
from typing import Any

from robota.core.access import Access, Address, Delegation, ReadPath, Search, WritePath
from robota.permissions.path_patterns import PathPattern, check_path_pattern, ends, fold
from robota.permissions.rules import Rule
from robota.permissions.wildcard import Wildcard
from robota.system.addresses import canonical, is_private

_DOMAIN = re.compile(r"domain: *(\*|(?:\*\.)?[\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?")


def matcher(rule: Rule, kind: type[Access], root: str) -> Callable[[Any], bool]:
    """Raises ValueError, with what to write instead, if such a tool's calls cannot be judged by it."""
    pattern = rule.pattern or "*"
    if kind is Search:
        return lambda search: Wildcard(pattern).matches(search.pattern)
    if kind is Delegation:
        return lambda agent: Wildcard(pattern.casefold()).matches(agent.name.casefold())
    if kind is Address:
        return _domain(rule, pattern)
    if kind not in (ReadPath, WritePath):
        raise ValueError(f"Write {rule.tool}, which covers the whole tool.")
    check_path_pattern(pattern)
    paths = PathPattern(pattern, str(rule.root or root), (), restricts=not rule.permits)
    if rule.permits:
        return lambda file: all(paths.matches(end, os.path.isdir(end)) for end in ends(file.path))
    return lambda file: any(paths.matches(fold(end), os.path.isdir(end)) for end in ends(file.path))


def _domain(rule: Rule, pattern: str) -> Callable[[Address], bool]:
    if not (found := _DOMAIN.fullmatch(pattern.lower())):
        raise ValueError(
            f"Write {rule.tool}(domain:HOST), where HOST may start with `*.` and end with `:PORT`."
        )
    name, port = found[1], found[2]
    wild = name.startswith("*")
    host = Wildcard(_spelt(name))

    def matches(address: Address) -> bool:
        if wild and rule.permits and is_private(address.host):
            return False
        return host.matches(address.host) and int(port or address.port) == address.port

    return matches


def _spelt(name: str) -> str:
    """As `Address.of` spells a host. The stand-in label keeps `*.0.1` from being read as an address."""
    return "*" + canonical("x" + name[1:])[1:] if name.startswith("*") else canonical(name)
