"""Pretrained video diffusion models as predictors. diffusers and transformers are imported only when one loads."""

from genpd.predictors.video.image_to_video import ImageToVideo
from genpd.predictors.video.ltx import LtxVideo
from genpd.predictors.video.svd import StableVideoDiffusion
from genpd.predictors.video.wan_i2v import WanI2V
from genpd.predictors.video.wan_vace import WanVace

__all__ = ["ImageToVideo", "LtxVideo", "StableVideoDiffusion", "WanI2V", "WanVace"]
