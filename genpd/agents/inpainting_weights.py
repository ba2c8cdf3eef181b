"""Assembling the inpainting pipeline. genpd names every class and reads only safetensors."""

from pathlib import Path
from typing import Any

import torch
from diffusers import ControlNetModel, EulerAncestralDiscreteScheduler, StableDiffusionControlNetInpaintPipeline
from transformers import CLIPTokenizer

from genpd.agents.weights import fetch_files, load_network
from genpd.predictors.pretrained.checkpoint import Checkpoint, Part
from genpd.predictors.pretrained.source import open_source

SCRIBBLE_CONTROLNET = "lllyasviel/control_v11p_sd15_scribble"
NETWORKS = {
    "unet": "diffusers.UNet2DConditionModel",
    "vae": "diffusers.AutoencoderKL",
    "text_encoder": "transformers.CLIPTextModel",
}
SD15_SCHEDULE = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "steps_offset": 1}


def load_pipeline(
    weights: str, controlnet: str | None, revision: str | None, device: torch.device
) -> tuple[Any, dict[str, str]]:
    """Return the pipeline on `device`, and where its weights came from. The arguments are `Inpainting`'s."""
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    source = open_source(weights, revision)
    checkpoint = Checkpoint({name: Part(path, dtype) for name, path in NETWORKS.items()}, source, source)
    checkpoint.fetch(list(NETWORKS), device)
    vocabulary = ["tokenizer.json"] if "tokenizer/tokenizer.json" in source.sizes else ["vocab.json", "merges.txt"]
    fetch_files(source, [f"tokenizer/{file}" for file in ("tokenizer_config.json", *vocabulary)])
    if controlnet is None:
        own = Path(weights).expanduser() / "controlnet"
        controlnet = str(own) if own.is_dir() else SCRIBBLE_CONTROLNET
    control, control_revision = load_network(
        ControlNetModel, controlnet, None, "diffusion_pytorch_model.safetensors", dtype
    )
    pipeline = StableDiffusionControlNetInpaintPipeline(
        **{name: checkpoint.load(name) for name in NETWORKS},
        tokenizer=CLIPTokenizer.from_pretrained(source.folder / "tokenizer", local_files_only=True),
        controlnet=control,
        scheduler=EulerAncestralDiscreteScheduler(**SD15_SCHEDULE),
        safety_checker=None,  # it answers a false alarm with a black picture, which would enter the context
        feature_extractor=None,
        requires_safety_checker=False,
    )
    pipeline.set_progress_bar_config(disable=True)
    provenance = {"weights": source.name, "revision": source.revision}
    return pipeline.to(device), provenance | {"controlnet": controlnet, "controlnet_revision": control_revision}
