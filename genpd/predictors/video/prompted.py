"""What LTX and Wan share: a fixed text prompt, flow matching, and block caching."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from genpd.core.errors import InputError
from genpd.predictors.pretrained.checkpoint import Checkpoint, Part
from genpd.predictors.trainable import Regression
from genpd.predictors.video.diffusion import Condition, VideoDiffusion, repeated
from genpd.predictors.video.prompt import DASHCAM_PROMPT, PromptCache
from genpd.predictors.video.resident import require_range

TIMESTEPS = 1000  # the denoisers take a noise level of 1 as this


class PromptedDiffusion(VideoDiffusion):
    """A flow-matching transformer with a text prompt.

    Args:
        prompt: What the clip shows.
        negative_prompt: What guidance steers away from.
        pipeline: The pipeline that supplies configurations and other parts when `weights` is a single file.
        pipeline_revision: The branch, tag or commit of `pipeline` on the hub.

    Attributes:
        text: The embeddings of the negative prompt and the prompt, (2, L, D), zero past the end of each.
        mask: Which of those tokens are real, (2, L).
    """

    adapter_prefix = "transformer"
    max_tokens: int
    text: Tensor
    mask: Tensor

    def __init__(
        self,
        prompt: str = DASHCAM_PROMPT,
        negative_prompt: str = "",
        pipeline: str | None = None,
        pipeline_revision: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.prompt, self.negative_prompt = prompt, negative_prompt
        self.pipeline, self.pipeline_revision = pipeline, pipeline_revision

    def text_parts(self, encoder_class: str) -> dict[str, Part]:
        """Return the parts that encode the prompt."""
        dtype = torch.bfloat16 if self.dtype == torch.float16 else self.dtype  # T5 overflows in float16
        return {"tokenizer": Part("transformers.AutoTokenizer"), "text_encoder": Part(encoder_class, dtype)}

    def clean(self, prompt: str) -> str:
        """Return a prompt as the model's tokenizer expects it."""
        return prompt

    def check_weights(self) -> None:
        require_range(0, block_cache=self.block_cache)
        if self.block_cache and (self.compiles or self.recipe):
            raise InputError("`model.block_cache` works neither with `model.compile` nor in training. Drop it.")
        super().check_weights()

    def read(self, checkpoint: Checkpoint) -> dict[str, Any]:
        cache = PromptCache(checkpoint, [self.clean(self.negative_prompt), self.clean(self.prompt)], self.max_tokens)
        if (embeddings := cache.read()) is None:
            checkpoint.fetch(list(checkpoint.parts), self.device)
            embeddings = cache.compute(self.device)
        return {"text": embeddings["text"].to(self.dtype), "mask": embeddings["mask"], **super().read(checkpoint)}

    def freeze(self) -> None:
        if self.block_cache:
            from diffusers import FirstBlockCacheConfig

            self.denoiser.enable_cache(FirstBlockCacheConfig(threshold=self.block_cache))

    @contextmanager
    def sampling(self, condition: Condition) -> Iterator[Condition]:
        """Yield `condition` with the prompts of all passes, for one rollout, which starts with no cached blocks."""
        from diffusers.hooks import HookRegistry

        try:
            with self.denoiser.cache_context("rollout"):
                yield {**condition, "text": self.text[-self.passes :], "mask": self.mask[-self.passes :]}
        finally:
            if self.block_cache:
                HookRegistry.check_if_exists_or_initialize(self.denoiser).reset_stateful_hooks()

    def regress(self, batch: dict[str, Tensor]) -> Regression:
        """Flow matching: from (1 - s) x0 + s e, predict e - x0. Latents marked as known stay clean and unscored."""
        clean = batch["latents"].float()
        noise, level = torch.randn_like(clean), self.noise_levels(batch)
        unknown = batch.get("unknown", clean.new_ones(len(clean), 1, 1, 1, 1)).float()
        noisy = torch.lerp(clean, noise, level.view(-1, 1, 1, 1, 1) * unknown)
        prompt = {"text": repeated(self.text[-1:], len(clean)), "mask": repeated(self.mask[-1:], len(clean))}
        output = self.denoise(noisy, TIMESTEPS * level, {**batch, **prompt})
        return Regression(output, noise - clean, unknown / unknown.mean())
