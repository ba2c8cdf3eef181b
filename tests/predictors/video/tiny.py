"""Tiny pipelines of the real classes, with the real compression ratios and seeded random weights."""

import string
from pathlib import Path

import diffusers
import torch
import transformers

NAMES = ("ltx_2b", "ltx_13b", "svd", "wan_i2v", "wan_vace")
TEXT_WIDTH = 16
CLIP_WIDTH = 16


def save_tiny_pipeline(name, folder) -> Path:
    """Write the tiny pipeline of preset `name` to `folder`, which then serves as `--model.weights`."""
    tiny_pipeline(name).save_pretrained(folder)
    return Path(folder)


def tiny_pipeline(name):
    with torch.random.fork_rng():
        torch.manual_seed(NAMES.index(name))
        pipeline = BUILDERS[name]()
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def tokenizer():
    special = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0)]
    pieces = ["\u2581", *string.ascii_letters, *".,"]
    return transformers.T5Tokenizer(vocab=special + [(piece, -1.0) for piece in pieces], extra_ids=0)


def text_parts(config_class, model_class):
    config = config_class(vocab_size=64, d_model=TEXT_WIDTH, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    return {"tokenizer": tokenizer(), "text_encoder": model_class(config).eval()}


def clip(model_class):
    sizes = {"hidden_size": CLIP_WIDTH, "intermediate_size": 16, "projection_dim": CLIP_WIDTH}
    return model_class(transformers.CLIPVisionConfig(**sizes, num_hidden_layers=2, num_attention_heads=2)).eval()


def ltx_vae(**changes):
    config = {
        "latent_channels": 8,
        "block_out_channels": (8, 16, 16, 16, 16),
        "down_block_types": ("LTXVideo095DownBlock3D",) * 4,
        "layers_per_block": (1,) * 5,
        "downsample_type": ("spatial", "temporal", "spatiotemporal", "spatiotemporal"),
        "spatio_temporal_scaling": (True,) * 4,
        "decoder_block_out_channels": (8, 16, 32),
        "decoder_layers_per_block": (1,) * 4,
        "decoder_spatio_temporal_scaling": (True,) * 3,
        "decoder_inject_noise": (False,) * 4,
        "upsample_residual": (True,) * 3,
        "upsample_factor": (2,) * 3,
        "timestep_conditioning": True,
        "spatial_compression_ratio": 32,
        "temporal_compression_ratio": 8,
    }
    vae = diffusers.AutoencoderKLLTXVideo(**config | changes)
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
    return diffusers.LTXConditionPipeline(
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(),
        vae=ltx_vae(),
        transformer=transformer,
        **text_parts(transformers.T5Config, transformers.T5EncoderModel),
    )


def wan_parts(transformer_class, flow_shift, **config):
    sizes = {"num_attention_heads": 2, "attention_head_dim": 12, "ffn_dim": 32, "freq_dim": 16, "num_layers": 2}
    return {
        "transformer": transformer_class(text_dim=TEXT_WIDTH, rope_max_seq_len=128, **sizes | config),
        "vae": diffusers.AutoencoderKLWan(base_dim=4, dim_mult=[1, 1, 2, 2], num_res_blocks=1),
        "scheduler": diffusers.UniPCMultistepScheduler(
            prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=flow_shift
        ),
        **text_parts(transformers.UMT5Config, transformers.UMT5EncoderModel),
    }


def wan_i2v():
    config = {"in_channels": 36, "image_dim": CLIP_WIDTH, "added_kv_proj_dim": 24}
    return diffusers.WanImageToVideoPipeline(
        image_encoder=clip(transformers.CLIPVisionModel),
        image_processor=transformers.CLIPImageProcessor(size={"height": 224, "width": 224}, do_center_crop=False),
        **wan_parts(diffusers.WanTransformer3DModel, 3.0, **config),
    )


def wan_vace():
    return diffusers.WanVACEPipeline(**wan_parts(diffusers.WanVACETransformer3DModel, 16.0, vace_layers=[0, 1]))


def svd_scheduler():
    return diffusers.EulerDiscreteScheduler(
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
    return diffusers.StableVideoDiffusionPipeline(
        vae=vae,
        unet=unet,
        image_encoder=clip(transformers.CLIPVisionModelWithProjection),
        feature_extractor=transformers.CLIPImageProcessor(),
        scheduler=svd_scheduler(),
    )


BUILDERS = {
    "ltx_2b": lambda: ltx(head_width=16),
    "ltx_13b": lambda: ltx(head_width=24),
    "svd": svd,
    "wan_i2v": wan_i2v,
    "wan_vace": wan_vace,
}
