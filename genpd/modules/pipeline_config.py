"""What the multi-agent pipeline simulates, checked and with nothing loaded."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike, fspath
from typing import Any, TypeVar

from genpd.agents.detectors import describe_detector, detector_class
from genpd.agents.inpainting import Inpainting
from genpd.agents.trigger import PAPER_TRIGGER, TriggerSettings
from genpd.core.errors import InputError, require_between
from genpd.core.names import unique_names
from genpd.core.options import instantiate, resolve_options
from genpd.core.size import MAX_FRAMES
from genpd.metrics.catalogue import MetricSettings, describe_metrics
from genpd.predictors import Predictor
from genpd.registry import ModelSpec, find_model
from genpd.simulation.compute import COMPUTE_TABLES, Compute
from genpd.simulation.scenario import LinkSettings, Scenario, load_scenarios
from genpd.simulation.strategies import Agents, Strategy, choose_strategies
from genpd.simulation.traces import TraceSettings

T = TypeVar("T")
Options = Mapping[str, Any]
Model = str | PathLike[str] | ModelSpec | Predictor

MAX_OFFSETS = 1000
TRIGGERS: dict[Agents, TriggerSettings] = {"ours": TriggerSettings(), "paper": PAPER_TRIGGER}


@dataclass(frozen=True)
class PipelineConfig:
    """All that decides a simulation's results, but for the footage. It is part of a run's identity.

    Attributes:
        traces: The scenarios, by name.
        strategies: What is compared.
        models: The predictors that they name.
        detector: Its name; None leaves only the built-in scenes' true masks.
        detector_class: Its `class_path` and `init_args`.
        triggers: The settings of each kind of agents among the strategies.
        inpainting: Those of the paper's reconditioner, if a strategy needs it.
        link: The base delay, the loss and the codec.
        compute: What computation costs.
        signals: Whether predictors that use signals get them.
        max_age_ms: Past this age a prediction stops.
        offsets: How many places in each trace a clip is run at.
        metrics: What is measured beside MAD and MSE.
        metric_weights: Where their weights are.
        seed: Mixed with each clip's own.
    """

    traces: Mapping[str, Scenario]
    strategies: Sequence[Strategy]
    models: Mapping[str, ModelSpec | Predictor]
    detector: str | None
    detector_class: Options | None
    triggers: Mapping[Agents, TriggerSettings]
    inpainting: Options | None
    link: LinkSettings
    compute: Compute
    signals: bool
    max_age_ms: float
    offsets: int
    metrics: Sequence[Any]
    metric_weights: MetricSettings
    seed: int

    @classmethod
    def resolve(cls, given: Options, strategy_names: Sequence[str]) -> "PipelineConfig":
        """Check the arguments of `AgentPipelineModule`, refusing any that nothing would use."""
        models = _models(listed(given["model"]), given["options"] or {})
        strategies = choose_strategies(strategy_names, list(models))
        kinds = sorted({strategy.agents for strategy in strategies if strategy.agents})
        detector = given["detector"]
        for name, is_used, fix in (
            ("detector_options", detector, "Name a detector."),
            ("trigger", kinds, "Add the strategy agents."),
            ("inpainting", "paper" in kinds, "Add the strategy agents_paper."),
        ):
            if given[name] and not is_used:
                raise InputError(f"Nothing uses `{name.partition('_')[0]}.{next(iter(given[name]))}`. {fix}")
        if detector:
            instantiate(detector_class(detector), given["detector_options"] or {}, f"The detector {detector}")
        inpainting = None
        if "paper" in kinds:
            options = resolve_options(Inpainting, given["inpainting"] or {}, "inpainting")
            Inpainting(**options).check_weights()
            inpainting = {"class_path": f"{Inpainting.__module__}.{Inpainting.__name__}", "init_args": options}
        if given["compute"] not in COMPUTE_TABLES:
            raise InputError(f"compute must be one of {', '.join(COMPUTE_TABLES)}, not {given['compute']!r}.")
        require_between("offsets", given["offsets"], 1, MAX_OFFSETS)
        sources = [fspath(source) for source in listed(given["trace"])]
        return cls(
            traces=load_scenarios(sources, _over(TraceSettings(), given["trace_options"], "trace")),
            strategies=strategies,
            models={strategy.model: models[strategy.model] for strategy in strategies if strategy.model},
            detector=detector,
            detector_class=describe_detector(detector, given["detector_options"] or {}) if detector else None,
            triggers={kind: _over(TRIGGERS[kind], given["trigger"], "trigger") for kind in kinds},
            inpainting=inpainting,
            link=_over(LinkSettings(), given["link"], "link"),
            compute=_over(COMPUTE_TABLES[given["compute"]], given["costs"], "compute"),
            signals=given["send_signals"],
            max_age_ms=given["max_age_ms"],
            offsets=given["offsets"],
            metrics=describe_metrics(name for name in listed(given["metrics"]) if isinstance(name, str)),
            metric_weights=_over(MetricSettings(), given["metric_options"], "metrics"),
            seed=given["seed"],
        )

    def check_rate(self, fps: float) -> None:
        """Refuse footage at which `max_age_ms` would span too many frames."""
        if not 0 < fps * self.max_age_ms / 1000 <= MAX_FRAMES:
            longest = f"{MAX_FRAMES} frames, or {1000 * MAX_FRAMES / fps:.0f} ms here"
            raise InputError(f"The max age must be positive, and may span {longest}.")


def listed(given: Any) -> list[Any]:
    """Return a list as it is, and one value as a list."""
    return list(given) if isinstance(given, list | tuple) else [given]


def _models(models: Sequence[Model], options: Options) -> dict[str, ModelSpec | Predictor]:
    found = [one if isinstance(one, ModelSpec | Predictor) else find_model(one) for one in models]
    specs = [one for one in found if isinstance(one, ModelSpec)]
    if unknown := [name for name in options if not any(spec.has_option(name) for spec in specs)]:
        raise InputError(f"No model that is given by name has the option {unknown[0]!r}.")
    names = unique_names(one.name if isinstance(one, ModelSpec) else type(one).__name__ for one in found)
    return {
        name: one.with_options({key: options[key] for key in options if one.has_option(key)})
        if isinstance(one, ModelSpec)
        else one
        for name, one in zip(names, found, strict=True)
    }


def _over(defaults: T, options: Options | None, owner: str) -> T:
    return instantiate(type(defaults), asdict(defaults) | dict(options or {}), owner)  # type: ignore[call-overload]
