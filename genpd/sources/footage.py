"""What was found in the user's folders."""

from collections.abc import Callable
from dataclasses import dataclass, field

from genpd.core.errors import InputError
from genpd.sources.drive import Drive, Skipped


@dataclass
class Footage:
    """The drives that were found, and what was passed over.

    Attributes:
        drives: In the order of their paths.
        skipped: Everything else that may be footage.
        refusals: Why no run can use it as it was asked for.
    """

    drives: list[Drive] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)

    def add(self, name: str, open_drive: Callable[[], Drive]) -> Drive | None:
        """Add and return a drive, or add the reason why it cannot be opened."""
        try:
            drive = open_drive()
        except InputError as error:
            self.skipped.append(Skipped(name, str(error), is_damage=True))
            return None
        self.drives.append(drive)
        self.skipped += drive.left_out
        self.refusals += filter(None, [drive.refusal])
        return drive
