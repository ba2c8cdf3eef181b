"""Cross-attention that does not recompute what is the same at every step. Each equals the stock layer, to rounding."""

from collections.abc import Sequence
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

MASKED_LOGIT = -10000.0
TOKEN_MULTIPLE = 8  # the fused GPU kernels want each row of a 16-bit bias aligned to 16 bytes


def _split_heads(tokens: Tensor, heads: int) -> Tensor:
    return rearrange(tokens, "b n (h d) -> b h n d", h=heads)


class PromptAttention(nn.Module):
    """Attention to a fixed prompt, whose keys and values take the place of the weights that made them.

    Args:
        stock: An LTX or Wan cross-attention layer.
        text: What that layer would be given, (2, L, D): the negative prompt, then the prompt.
        bias: Added to the attention logits of each token, (2, L).
        image_layer: This layer's index in the output of `ImageMemory`, if it also attends to an image.
    """

    key: Tensor
    value: Tensor
    bias: Tensor
    image_layer: Tensor | None

    def __init__(self, stock: Any, text: Tensor, bias: Tensor, image_layer: int | None = None) -> None:
        super().__init__()
        spare = -text.shape[1] % TOKEN_MULTIPLE
        text, bias = pad(text, (0, 0, 0, spare)), pad(bias, (0, spare), value=MASKED_LOGIT)
        self.heads = stock.heads
        self.to_q, self.norm_q, self.to_out = stock.to_q, stock.norm_q, stock.to_out[0]
        self.register_buffer("key", _split_heads(stock.norm_k(stock.to_k(text)), self.heads).contiguous())
        self.register_buffer("value", _split_heads(stock.to_v(text), self.heads).contiguous())
        self.register_buffer("bias", bias[:, None, None].to(text, copy=True))
        # As a number, it would make each layer compile by itself.
        self.register_buffer("image_layer", None if image_layer is None else torch.tensor([image_layer]))

    def forward(self, hidden_states: Tensor, encoder_hidden_states: Tensor, *_: Any, **__: Any) -> Tensor:
        """Attend from (B, N, D): a batch of two is (negative, prompt), and a batch of one is the prompt alone."""
        query = _split_heads(self.norm_q(self.to_q(hidden_states)), self.heads)
        rows = slice(-len(query), None)
        attended = scaled_dot_product_attention(query, self.key[rows], self.value[rows], self.bias[rows])
        if self.image_layer is not None:
            key, value = encoder_hidden_states.index_select(1, self.image_layer)[:, 0].unbind(1)
            attended = attended + scaled_dot_product_attention(query, key, value)
        return self.to_out(rearrange(attended, "b h n d -> b n (h d)"))


class ImageMemory(nn.Module):
    """The keys and values of Wan's CLIP tokens for every layer, to be computed once for each clip."""

    def __init__(self, embedder: nn.Module, layers: Sequence[Any]) -> None:
        super().__init__()
        self.embedder, self.heads = embedder, layers[0].heads
        self.to_keys = nn.ModuleList(nn.Sequential(layer.add_k_proj, layer.norm_added_k) for layer in layers)
        self.to_values = nn.ModuleList(layer.add_v_proj for layer in layers)

    def forward(self, image: Tensor) -> Tensor:
        """Map (B, N, D) to (B, layers, 2, heads, N, D / heads)."""
        tokens = self.embedder(image)
        projections = (project for pair in zip(self.to_keys, self.to_values, strict=True) for project in pair)
        memory = torch.stack([_split_heads(project(tokens), self.heads) for project in projections], dim=1)
        return memory.unflatten(1, (-1, 2))


class SingleTokenAttention(nn.Module):
    """SVD's attention to its one CLIP token: the softmax is 1 whatever the query, so only the value matters."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.to_v, self.to_out = stock.to_v, stock.to_out[0]

    def forward(self, hidden_states: Tensor, encoder_hidden_states: Tensor, **_: Any) -> Tensor:
        """Return (B, 1, D), which the residual connection broadcasts over the tokens."""
        return self.to_out(self.to_v(encoder_hidden_states))
