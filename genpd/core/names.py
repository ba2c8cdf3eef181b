"""What results call things that are named after the user's files."""

import os
from collections import Counter
from collections.abc import Iterable


def unique_names(names: Iterable[str]) -> list[str]:
    """Number each repeat, as `name (2)`, and replace the bytes of a file's name that are not UTF-8."""
    printable = [os.fsencode(name).decode(errors="replace") for name in names]
    given, counts, unique = set(printable), Counter[str](), []
    for name in printable:
        counts[name] += 1
        while counts[name] > 1 and f"{name} ({counts[name]})" in given:  # as a copy of a file is often called
            counts[name] += 1
        unique.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return unique
