"""Predictors as users write them."""

import os
import signal

import torch

import genpd
from genpd.predictors.trainable import Regression, TrainablePredictor


class Linear(genpd.GridPredictor):
    """Continues each pixel's last change."""

    min_context_frames = context_frames = 2

    def __init__(self, gain: float = 1.0):
        super().__init__()
        self.gain = gain

    def rollout(self, context, horizon, fps, generator):
        steps = torch.arange(1, horizon + 1).view(-1, 1, 1, 1)
        return context[-1] + self.gain * steps * (context[-1] - context[-2])


class Noisy(genpd.GridPredictor):
    """Samples, so its scores show whether seeds depend on the order of work. Can die as a killed process does."""

    calls = 0

    def rollout(self, context, horizon, fps, generator):
        self.calls += 1
        if self.calls == int(os.environ.get("DIE_AT_CALL", 0)):
            os.kill(os.getpid(), signal.SIGKILL)
        if self.calls == int(os.environ.get("INTERRUPT_AT_CALL", 0)):
            raise KeyboardInterrupt
        return context[-1] + 0.2 * torch.rand(horizon, *context.shape[1:], generator=generator)


class Broken(genpd.GridPredictor):
    def __init__(self, how: str = "raise"):
        super().__init__()
        self.how = how

    def rollout(self, context, horizon, fps, generator):
        if self.how == "memory":
            raise torch.OutOfMemoryError("CUDA out of memory")
        if self.how == "raise":
            raise ZeroDivisionError("on purpose")
        return context[-1].repeat(horizon + (self.how == "shape"), 1, 1, 1) * (torch.nan if self.how == "nan" else 1)


class Filter(genpd.GridPredictor, TrainablePredictor):
    """Learns three taps that turn each colour plane into the next frame's."""

    lora_targets = ("0",)
    losses = 0

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Conv2d(1, 1, (1, 3), padding=(0, 1), padding_mode="replicate", bias=False)
        )
        torch.nn.init.dirac_(self.layers[0].weight)

    @property
    def network(self):
        return self.layers

    def load_weights(self):
        self.adapt()

    def rollout(self, context, horizon, fps, generator):
        frames = [context[-1]]
        for _ in range(horizon):
            frames.append(self.layers(frames[-1][:, None])[:, 0])
        return torch.stack(frames[1:])

    def encode(self, context, future, fps):
        return {"last": context[-1], "next": future[0]}

    def regress(self, batch):
        self.losses += 1
        if self.losses == int(os.environ.get("INTERRUPT_AT_CALL", 0)):
            raise KeyboardInterrupt
        last, following = (batch[key].flatten(0, 1)[:, None] for key in ("last", "next"))
        return Regression(self.layers(last + 0.01 * torch.randn_like(last)), following)


class Forgetful(Filter):
    def load_weights(self):
        pass


class Overwriting(Filter):
    def load_weights(self):
        self.adapt()
        self.layers.load_state_dict(Filter().layers.state_dict())


class Padded(Filter):
    """Has weights of 60 kB, whose checkpoint is three times that."""

    def __init__(self):
        super().__init__()
        self.layers.spare = torch.nn.Parameter(torch.zeros(15_000))

    def loss(self, batch):
        return super().loss(batch) + self.layers.spare.sum()
