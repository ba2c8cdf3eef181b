"""A tiny inpainting pipeline of the real classes, with seeded random weights."""

import string
from pathlib import Path

import diffusers
import torch
import transformers

TINY_OPTIONS = {"side": 32, "steps": 2}
TEXT_WIDTH = 16


def save_tiny_inpainter(folder) -> Path:
    """Write the pipeline to `folder`, which then serves as `weights`. Use it with `TINY_OPTIONS`."""
    pieces = ["<|startoftext|>", "<|endoftext|>", *(c + end for c in string.ascii_lowercase for end in ("", "</w>"))]
    tokenizer = transformers.CLIPTokenizer({piece: i for i, piece in enumerate(pieces)}, [], model_max_length=77)
    text_sizes = {"hidden_size": TEXT_WIDTH, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = transformers.CLIPTextConfig(vocab_size=len(pieces), bos_token_id=0, eos_token_id=1, **text_sizes)
    small = {"layers_per_block": 1, "norm_num_groups": 4}
    denoiser = small | {
        "block_out_channels": (8, 16),
        "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
        "cross_attention_dim": TEXT_WIDTH,
        "attention_head_dim": 2,
    }
    with torch.random.fork_rng():
        torch.manual_seed(0)
        controlnet = diffusers.ControlNetModel(conditioning_embedding_out_channels=(4, 4, 8, 8), **denoiser)
        for weight in controlnet.parameters():
            if not weight.any():  # its outputs start at zero, which would hide the strokes from the tests
                torch.nn.init.normal_(weight, std=0.3)
        diffusers.StableDiffusionControlNetInpaintPipeline(
            vae=diffusers.AutoencoderKL(
                down_block_types=("DownEncoderBlock2D",) * 4,
                up_block_types=("UpDecoderBlock2D",) * 4,
                block_out_channels=(8,) * 4,
                **small,
            ),
            text_encoder=transformers.CLIPTextModel(text),
            tokenizer=tokenizer,
            unet=diffusers.UNet2DConditionModel(
                in_channels=9, up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"), **denoiser
            ),
            controlnet=controlnet,
            scheduler=diffusers.EulerAncestralDiscreteScheduler(steps_offset=1),
            safety_checker=None,
            feature_extractor=None,
            requires_safety_checker=False,
        ).save_pretrained(folder)
    return Path(folder)
