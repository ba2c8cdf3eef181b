# Wan 2.1 VACE, 1.3B.
class_path: genpd.predictors.video.WanVace
init_args:
  weights: Wan-AI/Wan2.1-VACE-1.3B-diffusers
  steps: 50
  guidance: 5.0
  flow_shift: 16.0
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
