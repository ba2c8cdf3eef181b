"""The ways to get through an outage. Each is a sender, with or without a predictor and agents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from genpd.core.errors import InputError

Agents = Literal["ours", "paper"]


@dataclass(frozen=True)
class Strategy:
    """One combination.

    Attributes:
        name: What results call it.
        is_adaptive: Send H.264 at the link's rate, instead of frames coded alone.
        predicts: Predict the present, instead of holding the last frame.
        agents: `ours` sends crops and pastes them. `paper` sends masks, inpaints them, and rations frames in an outage.
        model: The predictor's name, once one is chosen.
    """

    name: str
    is_adaptive: bool = False
    predicts: bool = False
    agents: Agents | None = None
    model: str | None = None

    def describe(self) -> str:
        """Return what stands for it in a run's identity."""
        return self.name


STRATEGIES = {
    strategy.name: strategy
    for strategy in (
        Strategy("hold"),
        Strategy("predict", predicts=True),
        Strategy("agents", predicts=True, agents="ours"),
        Strategy("agents_paper", predicts=True, agents="paper"),
        Strategy("adaptive", is_adaptive=True),
        Strategy("adaptive_predict", is_adaptive=True, predicts=True),
        Strategy("adaptive_agents", is_adaptive=True, predicts=True, agents="ours"),
    )
}
DEFAULT_STRATEGIES = ("hold", "predict", "agents", "adaptive", "adaptive_predict", "adaptive_agents")


def choose_strategies(names: Sequence[str], models: Sequence[str]) -> list[Strategy]:
    """Return the named strategies. One that predicts comes once for each model, as `predict[flow]` among several."""
    chosen = []
    for name in dict.fromkeys(names):
        if name not in STRATEGIES:
            raise InputError(f"Unknown strategy {name!r}. Choose from {', '.join(STRATEGIES)}.")
        strategy = STRATEGIES[name]
        if not strategy.predicts:
            chosen.append(strategy)
            continue
        chosen += [
            replace(strategy, name=f"{name}[{model}]" if len(models) > 1 else name, model=model) for model in models
        ]
    return chosen
