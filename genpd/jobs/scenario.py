"""The options of `simulate`, checked and turned into what is simulated."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from genpd.agents.detectors import DETECTORS, detector_class
from genpd.agents.inpainting import Inpainting
from genpd.agents.trigger import PAPER_TRIGGER, TriggerSettings
from genpd.core.errors import InputError
from genpd.core.names import unique_names
from genpd.core.options import instantiate, resolve_options
from genpd.display.display import MAX_AGE_MS
from genpd.jobs.request import Request
from genpd.modules.simulation import Setup
from genpd.predictors import Predictor
from genpd.simulation.compute import COMPUTE_TABLES
from genpd.simulation.senders import PAPER_FPS, LinkSettings
from genpd.simulation.strategies import DEFAULT_STRATEGIES, STRATEGIES, Agents, choose_strategies
from genpd.simulation.traces import Trace, TraceSettings, load_trace
from genpd.simulation.traces.trace_sources import is_paper_gap
from genpd.sources.discover import SYNTHETIC

PREFIXES = ("data", "metrics", "trace", "link", "compute", "trigger", "detector", "inpainting")
TRUE_MASKS = "masks"
MAX_OFFSETS = 1000
TRIGGERS: dict[Agents, TriggerSettings] = {"ours": TriggerSettings(), "paper": PAPER_TRIGGER}
ADD_DETECTOR = "Add --detector detr, or --detector yolo --detector.weights FILE."


@dataclass(frozen=True)
class Scenario:
    """What `simulate` takes beyond a `Request`.

    Attributes:
        traces: What `--trace` takes, for each trace.
        strategies: Their names; empty for the default ones.
        detector: Its name, or `masks` for the built-in scenes' true masks.
        compute: The name of a table of costs.
        offsets: How many places in each trace a clip is run at.
        clips: How many clips, or "all"; by default all, or 32 if a model is slow.
        clip_seconds: The longest clip.
        max_age_ms: Past this age a prediction stops; None for the display's default.
        metrics: Names of the measures. MAD, MSE and PSNR are always taken.
        save_videos: Keep every episode's video.
    """

    traces: Sequence[str]
    strategies: Sequence[str]
    detector: str
    compute: str
    offsets: int
    clips: int | str | None
    clip_seconds: float
    max_age_ms: float | None
    metrics: Sequence[str]
    save_videos: bool

    def __post_init__(self) -> None:
        if self.offsets > MAX_OFFSETS:
            raise InputError(f"--offsets must be at most {MAX_OFFSETS}, not {self.offsets}.")
        if self.detector not in (TRUE_MASKS, *DETECTORS):
            raise InputError(
                f"There is no detector {self.detector!r}. Choose from {TRUE_MASKS}, {', '.join(DETECTORS)}."
            )


def load_traces(request: Request, scenario: Scenario) -> list[Trace]:
    """Load the traces, and number the files that share a name. The built-in ones keep theirs."""
    settings = instantiate(TraceSettings, request.section("trace"), "--trace")
    traces = {source: load_trace(source, settings) for source in scenario.traces}
    ordered = [trace for _, trace in sorted(traces.items(), key=lambda entry: entry[0] != entry[1].name)]
    for trace, name in zip(ordered, unique_names(trace.name for trace in ordered), strict=True):
        trace.name = name
    return list(traces.values())


def set_up(request: Request, scenario: Scenario) -> tuple[Setup, list[Predictor]]:
    """Check every option. Also returns the predictors that will run, without their weights."""
    if len(set(request.sizes)) > 1:
        raise InputError("simulate takes one --resolution. Run it once for each.")
    if unused := request.section("data").keys() & {"context", "horizon", "hop"}:
        raise InputError(f"--data.{min(unused)} is for evaluate. Use --clip-seconds or --max-age-ms.")
    specs = {spec.name: spec for spec in request.find_models(PREFIXES)}
    strategies = choose_strategies(_strategy_names(request, scenario), list(specs))
    kinds = {strategy.agents for strategy in strategies if strategy.agents}
    detector = None if scenario.detector == TRUE_MASKS else scenario.detector
    for prefix, is_used, fix in (
        ("detector", detector, ADD_DETECTOR),
        ("trigger", kinds, "Add the strategy agents."),
        ("inpainting", "paper" in kinds, "Add the strategy agents_paper."),
    ):
        if request.section(prefix) and not is_used:
            raise InputError(f"Nothing in this run uses --{prefix}.{next(iter(request.section(prefix)))}. {fix}")

    models = {strategy.model: specs[strategy.model] for strategy in strategies if strategy.model}
    predictors = [spec.build() for spec in models.values()]
    (size,) = request.sizes_for(predictors)
    for predictor in predictors:
        predictor.check(size, predictor.min_context_frames, 1)
        predictor.check_weights()
    detector_options, inpainting = {}, None
    if detector:
        detector_options = resolve_options(detector_class(detector), request.section("detector"), "--detector")
        instantiate(detector_class(detector), detector_options, "--detector")
    if "paper" in kinds:
        inpainting = instantiate(Inpainting, request.section("inpainting"), "--inpainting")
        inpainting.check_weights()

    def with_options(defaults: Any, prefix: str) -> Any:
        return instantiate(type(defaults), asdict(defaults) | request.section(prefix), f"--{prefix}")

    setup = Setup(
        strategies=strategies,
        models=models,
        detector=detector,
        detector_options=detector_options,
        triggers={kind: with_options(TRIGGERS[kind], "trigger") for kind in sorted(kinds)},
        inpainting=inpainting,
        size=size,
        link=with_options(LinkSettings(), "link"),
        compute=with_options(COMPUTE_TABLES[scenario.compute], "compute"),
        max_age_ms=scenario.max_age_ms or MAX_AGE_MS,
        seed=request.seed,
    )
    return setup, predictors


def caveats(request: Request, scenario: Scenario, setup: Setup, traces: Sequence[Trace]) -> list[str]:
    """Return the notes that keep the results from being misread."""
    notes, link = [], setup.link
    if _is_blind(request, scenario):
        left_out = "" if scenario.strategies else "`agents` is left out and "
        notes.append(f"Recorded footage has no true masks, so {left_out}its new objects are not timed. {ADD_DETECTOR}")
    elif not setup.detector:
        notes.append("The scenes' true masks stand in for a detector.")
    if any(map(is_paper_gap, traces)) and set(request.sources) != {SYNTHETIC}:
        notes.append(f"On paper_gap, recorded footage is replayed frame for frame at {PAPER_FPS:g} FPS.")
    codings = {"jpeg": f"JPEG of quality {link.quality}", "fixed": f"{link.frame_bytes / 1024:g} KiB each"}
    used = {link.codec_on(trace) for trace in traces}
    coding = codings[used.pop()] if len(used) == 1 else f"{codings['jpeg']}, and {codings['fixed']} on paper_gap"
    if not all(strategy.is_adaptive for strategy in setup.strategies):
        notes.append(f"Frames that are not adaptive are {coding}.")
    return notes


def _is_blind(request: Request, scenario: Scenario) -> bool:
    """Whether some footage has neither true masks nor a detector."""
    return scenario.detector == TRUE_MASKS and set(request.sources) != {SYNTHETIC}


def _strategy_names(request: Request, scenario: Scenario) -> Sequence[str]:
    if not _is_blind(request, scenario):
        return scenario.strategies or DEFAULT_STRATEGIES
    with_agents = {name for name, strategy in STRATEGIES.items() if strategy.agents}
    if asked := with_agents.intersection(scenario.strategies):
        raise InputError(f"The strategy {min(asked)} needs a detector on recorded footage. {ADD_DETECTOR}")
    return scenario.strategies or [name for name in DEFAULT_STRATEGIES if name not in with_agents]
