"""Prompt embeddings, computed once and kept on disk so that the text encoder need not be loaded again."""

import gc
import logging
from collections.abc import Sequence
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from genpd.core.cache import cache_folder
from genpd.core.errors import InputError
from genpd.core.files import digest_of
from genpd.predictors.pretrained.checkpoint import Checkpoint
from genpd.predictors.pretrained.memory import fits, resident_bytes
from genpd.predictors.trained import write_tensors

DASHCAM_PROMPT = "Dashcam footage from a car driving along a road. Realistic, steady camera, smooth continuous motion."

logger = logging.getLogger(__name__)


class PromptCache:
    """The embeddings of `prompts` by one checkpoint's text encoder.

    They are a dict of `text`, (N, L, D) and zero past each prompt's end, and `mask`, bool (N, L).
    """

    def __init__(self, checkpoint: Checkpoint, prompts: Sequence[str], max_tokens: int) -> None:
        self.checkpoint, self.prompts, self.max_tokens = checkpoint, prompts, max_tokens
        key = (checkpoint.pipeline.name, checkpoint.pipeline.content, str(checkpoint.parts["text_encoder"]), *prompts)
        self.path = cache_folder() / "prompts" / f"{digest_of(key)}.safetensors"

    def read(self) -> dict[str, Tensor] | None:
        """Return the embeddings if they are on disk and whole."""
        try:
            return load_file(self.path)
        except (OSError, SafetensorError):
            return None

    def compute(self, device: torch.device) -> dict[str, Tensor]:
        """Load the text encoder, use it, release it, and keep the result."""
        tokens = tokenize(self.checkpoint.load("tokenizer"), self.prompts, self.max_tokens)
        encoder = self.checkpoint.load("text_encoder")
        embeddings = embed(encoder.to(device if fits(resident_bytes(encoder), device) else "cpu"), *tokens)
        del encoder
        gc.collect()
        torch.cuda.empty_cache()
        if not embeddings["text"].isfinite().all():
            raise InputError(f"The text encoder of {self.checkpoint.pipeline.name} gives NaN. Download it again.")
        try:
            write_tensors(self.path, embeddings)
        except (OSError, SafetensorError) as error:
            logger.warning("The prompt could not be cached (%s). Set GENPD_CACHE to a writable folder.", error)
        return embeddings


def tokenize(tokenizer: Any, prompts: Sequence[str], max_tokens: int) -> tuple[Tensor, Tensor]:
    """Return token ids and their mask, both (N, L), padded only to the longest prompt."""
    tokens = tokenizer(list(prompts), padding="longest", return_tensors="pt")
    if (length := tokens.input_ids.shape[1]) > max_tokens:
        raise InputError(f"The prompt has {length} tokens, and this model reads {max_tokens}. Shorten it.")
    return tokens.input_ids, tokens.attention_mask.bool()


@torch.no_grad()
def embed(encoder: Any, ids: Tensor, mask: Tensor) -> dict[str, Tensor]:
    """Run a T5 encoder, and return its embeddings on the CPU."""
    text = encoder(ids.to(encoder.device), attention_mask=mask.to(encoder.device)).last_hidden_state
    return {"text": text.cpu() * mask[..., None], "mask": mask}
