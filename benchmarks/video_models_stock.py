"""The stock diffusers pipelines with each model's reference settings: what genpd's video models are compared with."""

import string
from typing import Any

import diffusers
import torch
import transformers
from diffusers.pipelines.ltx.pipeline_ltx_condition import LTXVideoCondition
from PIL import Image
from torch import Tensor

from genpd.predictors.video.prompt import DASHCAM_PROMPT

NAMES = ("ltx_2b", "ltx_13b", "svd", "wan_i2v", "wan_vace")


def letter_tokenizer() -> Any:
    """Return a T5 tokenizer with a token for each letter, which needs no download."""
    special = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0)]
    pieces = ["\u2581", *string.ascii_letters, *".,"]
    return transformers.T5Tokenizer(vocab=special + [(piece, -1.0) for piece in pieces], extra_ids=0)


def stock_pipeline(name: str, **networks: Any) -> Any:
    """Complete the networks of preset `name` with its scheduler, tokenizer and image processor."""
    if name == "svd":
        scheduler = diffusers.EulerDiscreteScheduler(
            beta_start=0.00085,
            beta_end=0.012,
            beta_schedule="scaled_linear",
            prediction_type="v_prediction",
            use_karras_sigmas=True,
            sigma_min=0.002,
            sigma_max=700.0,
            steps_offset=1,
            timestep_spacing="leading",
            timestep_type="continuous",
        )
        processor = transformers.CLIPImageProcessor()
        return diffusers.StableVideoDiffusionPipeline(scheduler=scheduler, feature_extractor=processor, **networks)
    parts = {"tokenizer": letter_tokenizer(), **networks}
    if name.startswith("ltx"):
        return diffusers.LTXConditionPipeline(scheduler=diffusers.FlowMatchEulerDiscreteScheduler(), **parts)
    parts["scheduler"] = diffusers.UniPCMultistepScheduler(
        prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=16.0 if name == "wan_vace" else 3.0
    )
    if name == "wan_vace":
        return diffusers.WanVACEPipeline(**parts)
    processor = transformers.CLIPImageProcessor(size={"height": 224, "width": 224}, do_center_crop=False)
    return diffusers.WanImageToVideoPipeline(image_processor=processor, **parts)


def stock_clip(name: str, pipeline: Any, context: Tensor, steps: int, seed: int = 0, **changes: Any) -> Tensor:
    """Return the known frames and eight more, as `pipeline` makes them from `context`, (T, 3, H, W) in [0, 1]."""
    images = [Image.fromarray((frame * 255).round().byte().permute(1, 2, 0).numpy()) for frame in context]
    if name in ("svd", "wan_i2v"):
        images = images[-1:]
    size, horizon = images[0].size, 8
    ltx = {
        "conditions": [LTXVideoCondition(video=images, frame_index=0)],
        "prompt": DASHCAM_PROMPT,
        "frame_rate": 15,
        "decode_timestep": 0.05,
        "decode_noise_scale": 0.025,
    }
    settings = {
        "ltx_2b": ltx | {"guidance_scale": 1},
        "ltx_13b": ltx | {"guidance_scale": 5, "guidance_rescale": 0.7},
        "svd": {"image": images[0]},
        "wan_i2v": {"image": images[0], "prompt": DASHCAM_PROMPT},
        "wan_vace": {
            "video": images + [Image.new("RGB", size, (128, 128, 128))] * horizon,
            "mask": [Image.new("L", size, 0)] * len(images) + [Image.new("L", size, 255)] * horizon,
            "prompt": DASHCAM_PROMPT,
        },
    }[name]
    pipeline.set_progress_bar_config(disable=True)
    return pipeline(
        width=size[0],
        height=size[1],
        num_frames=len(images) + horizon,
        num_inference_steps=steps,
        generator=torch.Generator().manual_seed(seed),
        output_type="pt",
        **settings | changes,
    ).frames[0]
