"""The five video models at their released sizes, with random weights."""

import math
from pkgutil import resolve_name
from typing import Any

import torch
from accelerate import init_empty_weights
from torch import nn

from benchmarks.video_models_stock import letter_tokenizer, stock_pipeline
from genpd.predictors.pretrained.checkpoint import TEXT_PARTS
from genpd.predictors.video.prompt import tokenize
from genpd.registry import find_model

T5 = {"d_model": 4096, "d_kv": 64, "d_ff": 10240, "num_layers": 24, "num_heads": 64, "feed_forward_proj": "gated-gelu"}
CLIP = {
    "hidden_size": 1280,
    "intermediate_size": 5120,
    "num_hidden_layers": 32,
    "num_attention_heads": 16,
    "patch_size": 14,
    "projection_dim": 1024,
}
LTX_VAE = {
    "block_out_channels": (128, 256, 512, 1024, 2048),
    "down_block_types": ("LTXVideo095DownBlock3D",) * 4,
    "layers_per_block": (4, 6, 6, 2, 2),
    "downsample_type": ("spatial", "temporal", "spatiotemporal", "spatiotemporal"),
    "spatio_temporal_scaling": (True,) * 4,
    "decoder_block_out_channels": (256, 512, 1024),
    "decoder_layers_per_block": (5,) * 4,
    "decoder_spatio_temporal_scaling": (True,) * 3,
    "decoder_inject_noise": (False,) * 4,
    "upsample_residual": (True,) * 3,
    "upsample_factor": (2,) * 3,
    "timestep_conditioning": True,
    "spatial_compression_ratio": 32,
    "temporal_compression_ratio": 8,
}
LTX = {"vae": LTX_VAE, "text_encoder": T5 | {"vocab_size": 32128}}
WAN = {"vae": {}, "text_encoder": T5 | {"vocab_size": 256384}}
WAN_TRANSFORMER = {"num_attention_heads": 12, "ffn_dim": 8960, "num_layers": 30}
CONFIGS: dict[str, dict[str, dict[str, Any]]] = {
    "ltx_2b": {**LTX, "transformer": {}},
    "ltx_13b": {**LTX, "transformer": {"num_layers": 48, "attention_head_dim": 128, "cross_attention_dim": 4096}},
    "svd": {
        "unet": {},
        "vae": {
            "down_block_types": ("DownEncoderBlock2D",) * 4,
            "block_out_channels": (128, 256, 512, 512),
            "layers_per_block": 2,
        },
        "image_encoder": CLIP,
    },
    "wan_i2v": {
        **WAN,
        "transformer": WAN_TRANSFORMER | {"in_channels": 36, "image_dim": 1280, "added_kv_proj_dim": 1536},
        "image_encoder": CLIP,
    },
    "wan_vace": {**WAN, "transformer": WAN_TRANSFORMER | {"vace_layers": list(range(0, 30, 2))}},
}
RANDOM_VALUES = 1_000_003  # repeated to fill each weight: drawing billions takes minutes on a CPU


def random_network(class_path: str, config: dict[str, Any], dtype: torch.dtype, device: torch.device) -> Any:
    """Build a network in the types that loading would give it, with weights that keep activations finite."""
    cls = resolve_name(class_path)
    with init_empty_weights():
        network = cls(cls.config_class(**config)) if hasattr(cls, "config_class") else cls(**config)
    float32_names = set(getattr(network, "_keep_in_fp32_modules", None) or ()) if hasattr(cls, "load_config") else set()
    values = torch.randn(RANDOM_VALUES, generator=torch.Generator().manual_seed(0)).to(device)
    for name, empty in list(network.named_parameters(remove_duplicate=False)):
        owner, _, leaf = name.rpartition(".")
        weight = torch.empty_like(
            empty, dtype=torch.float32 if float32_names & {*name.split(".")} else dtype, device=device
        )
        if weight.ndim < 2 or leaf == "gamma":
            weight.fill_(leaf != "bias")
        elif not weight.is_meta:
            scaled = values / math.sqrt(weight[0].numel())
            for piece in weight.view(-1).split(RANDOM_VALUES):
                piece.copy_(scaled[: len(piece)])
        network.get_submodule(owner).register_parameter(leaf, nn.Parameter(weight, requires_grad=False))
    if hasattr(network, "shared"):
        network.encoder.embed_tokens = network.shared
    return network.to(device).eval()


def _unloaded(name: str, device: torch.device, **options: Any) -> Any:
    predictor = find_model(name).with_options(options).build()
    predictor.device = device
    return predictor


def full_size_stock(name: str, device: torch.device) -> Any:
    """Return the stock pipeline, resident on `device` in its reference types."""
    predictor = _unloaded(name, device)
    parts, networks = predictor.parts(), {}
    for part, config in CONFIGS[name].items():
        dtype = predictor.dtype if name == "svd" else parts[part].dtype  # its pipeline upcasts the encoder on each call
        networks[part] = random_network(parts[part].class_path, config, dtype, device)
    return stock_pipeline(name, **networks)


def full_size_predictor(name: str, device: torch.device, **options: Any) -> Any:
    """Return genpd's predictor as it is after loading, with its prompt already in the cache."""
    predictor = _unloaded(name, device, **options)
    parts = {
        part: random_network(spec.class_path, CONFIGS[name][part], spec.dtype, device)
        for part, spec in predictor.parts().items()
        if part not in TEXT_PARTS
    }
    if name != "svd":
        _, mask = tokenize(letter_tokenizer(), [predictor.negative_prompt, predictor.prompt], predictor.max_tokens)
        text = torch.randn(*mask.shape, T5["d_model"], generator=torch.Generator().manual_seed(0)) * mask[..., None]
        parts |= {"text": text.to(device, predictor.dtype), "mask": mask.to(device)}
    with torch.no_grad():
        predictor.assemble(parts)
    predictor.is_loaded = True
    return predictor.eval()
