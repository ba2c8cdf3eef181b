"""What results call things that are named after the user's files."""

import os
from collections import Counter
from collections.abc import Iterable


def printable(text: str) -> str:
    """Replace the bytes of a file's name that are not UTF-8."""
    return os.fsencode(text).decode(errors="replace")


def unique_names(names: Iterable[str]) -> list[str]:
    """Make names `printable`, and number each repeat, as `name (2)`."""
    names = list(map(printable, names))
    given, counts, unique = set(names), Counter[str](), []
    for name in names:
        counts[name] += 1
        while counts[name] > 1 and f"{name} ({counts[name]})" in given:  # as a copy of a file is often called
            counts[name] += 1
        unique.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return unique
