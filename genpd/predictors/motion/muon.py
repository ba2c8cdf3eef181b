"""The Muon optimiser (Jordan et al., 2024), for convolutions too: `torch.optim.Muon` takes only matrices."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

MOMENTUM, ADAM_BETAS, ADAM_EPSILON = 0.95, (0.9, 0.999), 1e-8
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.775, 2.0315), 5
ADAM_LIKE_RMS = 0.2  # lets one learning rate serve both kinds of update
MIN_RANK = 24


class Muon(torch.optim.Optimizer):
    """Takes orthogonalised momentum steps for weight matrices, and AdamW steps for biases and thin layers."""

    def __init__(self, weights: Iterable[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        loss = closure() if closure else None
        (group,) = self.param_groups
        with torch.no_grad():
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                is_matrix = min(len(weight), weight[0].numel()) >= MIN_RANK
                update = (_muon_update if is_matrix else _adam_update)(weight.grad, self.state[weight])
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])
        return loss


def _muon_update(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    if not state:
        state["momentum"] = torch.zeros_like(gradient)
    matrix = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(1)
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if is_tall else matrix) / (matrix.norm() + ADAM_EPSILON)
    a, b, c = NEWTON_SCHULZ
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.T if is_tall else x).reshape(gradient.shape) * (ADAM_LIKE_RMS * max(matrix.shape) ** 0.5)


def _adam_update(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    if not state:
        state.update(step=torch.tensor(0.0), mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
    step = float(state["step"].add_(1))
    mean, square = (
        state[name].lerp_(value, 1 - beta) / (1 - beta**step)
        for name, value, beta in zip(("mean", "square"), (gradient, gradient.square()), ADAM_BETAS, strict=True)
    )
    return mean / (square.sqrt() + ADAM_EPSILON)
