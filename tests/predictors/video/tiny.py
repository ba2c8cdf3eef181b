"""Tiny pipelines of the real classes, with the real compression ratios and seeded random weights."""

from pathlib import Path

import diffusers
import torch
import transformers

from benchmarks.video_models_full_size import LTX_VAE
from benchmarks.video_models_stock import NAMES, letter_tokenizer, stock_pipeline

FAMILIES = ["ltx_2b", "svd", "wan_i2v", "wan_vace"]  # a preset of each class
TEXT_WIDTH = 16
CLIP_WIDTH = 16


def save_tiny_pipeline(name, folder) -> Path:
    """Write the tiny pipeline of preset `name` to `folder`, which then serves as `--model.weights`."""
    tiny_pipeline(name).save_pretrained(folder)
    return Path(folder)


def tiny_pipeline(name):
    with torch.random.fork_rng():
        torch.manual_seed(NAMES.index(name))
        return stock_pipeline(name, **BUILDERS[name]())


def text_encoder(config_class, model_class):
    config = config_class(vocab_size=64, d_model=TEXT_WIDTH, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    return model_class(config).eval()


def clip(model_class):
    sizes = {"hidden_size": CLIP_WIDTH, "intermediate_size": 16, "projection_dim": CLIP_WIDTH}
    return model_class(transformers.CLIPVisionConfig(**sizes, num_hidden_layers=2, num_attention_heads=2)).eval()


def ltx_vae(**changes):
    config = {
        "latent_channels": 8,
        "block_out_channels": (8, 16, 16, 16, 16),
        "layers_per_block": (1,) * 5,
        "decoder_block_out_channels": (8, 16, 32),
        "decoder_layers_per_block": (1,) * 4,
    }
    vae = diffusers.AutoencoderKLLTXVideo(**LTX_VAE | config | changes)
    vae.latents_mean.normal_(0, 0.3)
    vae.latents_std.uniform_(0.5, 1.5)
    return vae


def ltx(head_width):
    transformer = diffusers.LTXVideoTransformer3DModel(
        in_channels=8,
        out_channels=8,
        num_attention_heads=2,
        attention_head_dim=head_width,
        cross_attention_dim=2 * head_width,
        num_layers=2,
        caption_channels=TEXT_WIDTH,
    )
    encoder = text_encoder(transformers.T5Config, transformers.T5EncoderModel)
    return {"transformer": transformer, "vae": ltx_vae(), "text_encoder": encoder}


def wan(transformer_class, **config):
    sizes = {"num_attention_heads": 2, "attention_head_dim": 12, "ffn_dim": 32, "freq_dim": 16, "num_layers": 2}
    return {
        "transformer": transformer_class(text_dim=TEXT_WIDTH, rope_max_seq_len=128, **sizes | config),
        "vae": diffusers.AutoencoderKLWan(base_dim=4, dim_mult=[1, 1, 2, 2], num_res_blocks=1),
        "text_encoder": text_encoder(transformers.UMT5Config, transformers.UMT5EncoderModel),
    }


def wan_i2v():
    config = {"in_channels": 36, "image_dim": CLIP_WIDTH, "added_kv_proj_dim": 24}
    return {**wan(diffusers.WanTransformer3DModel, **config), "image_encoder": clip(transformers.CLIPVisionModel)}


def svd():
    unet = diffusers.UNetSpatioTemporalConditionModel(
        down_block_types=("CrossAttnDownBlockSpatioTemporal", "DownBlockSpatioTemporal"),
        up_block_types=("UpBlockSpatioTemporal", "CrossAttnUpBlockSpatioTemporal"),
        block_out_channels=(32, 32),
        num_attention_heads=(2, 2),
        layers_per_block=1,
        cross_attention_dim=CLIP_WIDTH,
        addition_time_embed_dim=8,
        projection_class_embeddings_input_dim=24,
    )
    vae = diffusers.AutoencoderKLTemporalDecoder(
        down_block_types=("DownEncoderBlock2D",) * 4, block_out_channels=(32,) * 4, layers_per_block=1
    )
    return {"unet": unet, "vae": vae, "image_encoder": clip(transformers.CLIPVisionModelWithProjection)}


def save_newer_pipeline(name, folder) -> Path:
    """Write a pipeline for which genpd has no class: `wan_2_2`, `wan_2_2_5b` or `cogvideox`."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        (cogvideox() if name == "cogvideox" else wan_2_2(is_5b=name.endswith("5b"))).save_pretrained(folder)
    return Path(folder)


def wan_2_2(is_5b):
    """The 14B layout has two experts. The 5B one has one, a denser autoencoder, and is published as text-to-video."""
    scheduler = diffusers.UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True)
    parts = wan(diffusers.WanTransformer3DModel, in_channels=16 if is_5b else 36)
    parts |= {"tokenizer": letter_tokenizer(), "scheduler": scheduler}
    if not is_5b:
        expert = wan(diffusers.WanTransformer3DModel, in_channels=36)["transformer"]
        return diffusers.WanImageToVideoPipeline(**parts, transformer_2=expert, boundary_ratio=0.9)
    dense = {"patch_size": 2, "in_channels": 12, "out_channels": 12, "scale_factor_spatial": 16}
    parts["vae"] = diffusers.AutoencoderKLWan(base_dim=4, dim_mult=[1, 1, 2, 2], num_res_blocks=1, **dense)
    return diffusers.WanPipeline(**parts, expand_timesteps=True)


def cogvideox():
    sizes = {"num_attention_heads": 2, "attention_head_dim": 16, "time_embed_dim": 8, "text_embed_dim": TEXT_WIDTH}
    return diffusers.CogVideoXImageToVideoPipeline(
        tokenizer=letter_tokenizer(),
        text_encoder=text_encoder(transformers.T5Config, transformers.T5EncoderModel),
        vae=diffusers.AutoencoderKLCogVideoX(
            block_out_channels=(8,) * 4, latent_channels=4, layers_per_block=1, norm_num_groups=2
        ),
        transformer=diffusers.CogVideoXTransformer3DModel(
            in_channels=8, out_channels=4, num_layers=1, use_rotary_positional_embeddings=True, **sizes
        ),
        scheduler=diffusers.CogVideoXDDIMScheduler(),
    )


BUILDERS = {
    "ltx_2b": lambda: ltx(head_width=16),
    "ltx_13b": lambda: ltx(head_width=24),
    "svd": svd,
    "wan_i2v": wan_i2v,
    "wan_vace": lambda: wan(diffusers.WanVACETransformer3DModel, vace_layers=[0, 1]),
}
