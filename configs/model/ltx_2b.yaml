# LTX-Video 2B, distilled. `pipeline` supplies the text encoder and configurations, as `weights` is a single file.
class_path: genpd.predictors.video.LtxVideo
init_args:
  weights: Lightricks/LTX-Video/ltxv-2b-0.9.8-distilled.safetensors
  pipeline: Lightricks/LTX-Video-0.9.5
  steps: 8
  guidance: 1.0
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
