"""Small pieces of sentences."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """Return "1 clip" or "1,200 clips"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], limit: int = 6) -> str:
    """Return "a, b and c", or past `limit` names "a, b and 9 more"."""
    names = list(names)
    if len(names) > limit:
        names[limit - 1 :] = [f"{len(names) - limit + 1:,} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def relative(value: float, reference: float) -> str:
    """Return "35% below", "4% above" or "equal to", for a sentence that goes on to name the reference."""
    if value == reference:
        return "equal to"
    share = abs(value - reference) / reference if reference else None
    amount = "" if share is None else f"{share:.0%} " if share >= 0.01 else "under 1% "
    return amount + ("below" if value < reference else "above")
