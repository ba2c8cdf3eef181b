"""What went wrong in a run, or was left out of it."""

import traceback
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field

from genpd.core.errors import InputError, PredictionError, is_out_of_memory
from genpd.core.progress import say
from genpd.runs.run_folder import RunFolder
from genpd.sources import Skipped

MAX_PRINTED_SKIPS = 5


@dataclass(frozen=True)
class Failure:
    """A model that stopped: at one resolution, or at all if `resolution` is empty."""

    model: str
    resolution: str
    message: str
    is_input_error: bool
    traceback: str = ""

    @classmethod
    def of(cls, model: str, resolution: str, error: Exception) -> "Failure":
        if is_out_of_memory(error):
            return cls(model, resolution, "Out of memory. Lower --resolution, or use a smaller model.", False)
        if isinstance(error, InputError | PredictionError):
            return cls(model, resolution, str(error), isinstance(error, InputError))
        message = f"{type(error).__name__}: {error}. The run's errors.txt has the details."
        return cls(model, resolution, message, False, "".join(traceback.format_exception(error)))

    def __str__(self) -> str:
        return f"{self.model} failed{f' at {self.resolution}' if self.resolution else ''}: {self.message}"


@dataclass
class Problems:
    """The skips and failures of a run's latest attempt."""

    skipped: list[Skipped] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)

    @classmethod
    def read(cls, run: RunFolder) -> "Problems":
        card = run.read_card()

        def latest(kind: str) -> Iterable[dict]:
            return (record[kind] for record in run.records(kind) if record["attempt"] == card.get("attempt"))

        skipped = [Skipped(**entry) for entry in (*card.get("skipped", ()), *latest("skip"))]
        return cls(list(dict.fromkeys(skipped)), list(dict.fromkeys(Failure(**entry) for entry in latest("failure"))))

    @classmethod
    def merge(cls, parts: Iterable["Problems"]) -> "Problems":
        """Join several runs' problems. Footage that more than one skipped is listed once."""
        parts = list(parts)
        skipped = dict.fromkeys(skip for part in parts for skip in part.skipped)
        return cls(list(skipped), [failure for part in parts for failure in part.failures])

    @property
    def exit_status(self) -> int:
        """2 after bad input, 1 after any other failure, else 0."""
        if any(skip.is_damage for skip in self.skipped) or any(failure.is_input_error for failure in self.failures):
            return 2
        return int(bool(self.failures))


class ProblemLog:
    """Prints problems as they happen and keeps them in the journal. A later attempt starts afresh."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self._failed: set[tuple[str, str]] = set()

    def skip(self, skipped: Skipped) -> None:
        print_skips([skipped])
        self._append("skip", asdict(skipped))

    def fail(self, model: str, resolution: str, error: Exception) -> None:
        failure = Failure.of(model, resolution, error)
        self._failed.add((model, resolution))
        say(str(failure))
        self._append("failure", asdict(failure))
        if failure.traceback:
            with (self.run.path / "errors.txt").open("a", encoding="utf-8") as stream:
                stream.write(f"{failure}\n{failure.traceback}\n")

    def has_failed(self, model: str, resolution: str) -> bool:
        return (model, "") in self._failed or (model, resolution) in self._failed

    def note_weights(self, model: str, provenance: Mapping[str, str]) -> None:
        """Record where a model's weights came from."""
        self.run.append("weights", {"model": model, "provenance": dict(provenance)})

    def _append(self, kind: str, entry: dict) -> None:
        self.run.append(kind, {"attempt": self.run.read_card().get("attempt"), kind: entry})


def weights_of(run: RunFolder) -> dict[str, dict[str, str]]:
    """Return the provenance of each model that a run has loaded."""
    return {record["model"]: record["provenance"] for record in run.records("weights")}


def print_skips(skipped: list[Skipped]) -> None:
    """Print all damage, and the first few of the other skips."""
    others = [skip for skip in skipped if not skip.is_damage]
    for skip in (*(skip for skip in skipped if skip.is_damage), *others[:MAX_PRINTED_SKIPS]):
        say(f"Skipped {skip.name}: {skip.reason}")
    if len(others) > MAX_PRINTED_SKIPS:
        say(f"... and {len(others) - MAX_PRINTED_SKIPS} more, which the report lists.")
