# Stable Video Diffusion XT 1.1. The repository is gated: accept its licence, then run `hf auth login`.
class_path: genpd.predictors.video.StableVideoDiffusion
init_args:
  weights: stabilityai/stable-video-diffusion-img2vid-xt-1-1
  steps: 25
  guidance: 3.0
train:
  resolution: 256x160
  lora_rank: 32
  lr: 1.0e-4
  steps: 2000
  warmup_steps: 50
  accumulate: 4
  gradient_checkpointing: true
  validate_every: 250
  validation_clips: 4
