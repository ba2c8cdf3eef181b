# LTX-Video 13B, not distilled.
class_path: genpd.predictors.video.LtxVideo
init_args:
  weights: Lightricks/LTX-Video-0.9.7-dev
  pipeline: Lightricks/LTX-Video-0.9.7-dev
  steps: 30
  guidance: 5.0
  guidance_rescale: 0.7
train:
  resolution: 256x160
  lora_rank: 32
  lr: 2.0e-4
  steps: 2000
  warmup_steps: 50
  accumulate: 4
  gradient_checkpointing: true
  validate_every: 250
  validation_clips: 4
