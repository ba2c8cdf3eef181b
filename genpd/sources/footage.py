"""What was found in the user's folders."""

from collections.abc import Callable
from dataclasses import dataclass, field

from genpd.core.errors import InputError
from genpd.sources.drive import Drive, Skipped


@dataclass
class Footage:
    """The drives that were found, and what was passed over."""

    drives: list[Drive] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def add(self, name: str, open_drive: Callable[[], Drive]) -> None:
        """Add a drive, or the reason why it cannot be opened."""
        try:
            self.drives.append(open_drive())
        except InputError as error:
            self.skipped.append(Skipped(name, str(error), is_damage=True))
