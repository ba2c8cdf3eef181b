"""Plain calls of the stock pipelines, with each model's reference settings."""

import torch
from diffusers.pipelines.ltx.pipeline_ltx_condition import LTXVideoCondition
from PIL import Image

from genpd.predictors.video.prompt import DASHCAM_PROMPT


def stock_clip(name, pipeline, context, future_frames=8, steps=3, seed=0, **changes):
    """Return the whole clip, known frames included, that `pipeline` makes from `context` (T, 3, H, W)."""
    images = [Image.fromarray((frame * 255).round().byte().permute(1, 2, 0).numpy()) for frame in context]
    if name in ("svd", "wan_i2v"):
        images = images[-1:]
    size = images[0].size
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
            "video": images + [Image.new("RGB", size, (128, 128, 128))] * future_frames,
            "mask": [Image.new("L", size, 0)] * len(images) + [Image.new("L", size, 255)] * future_frames,
            "prompt": DASHCAM_PROMPT,
        },
    }[name]
    return pipeline(
        width=size[0],
        height=size[1],
        num_frames=len(images) + future_frames,
        num_inference_steps=steps,
        generator=torch.Generator().manual_seed(seed),
        output_type="pt",
        **settings | changes,
    ).frames[0]
