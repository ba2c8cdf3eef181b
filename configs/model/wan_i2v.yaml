# Wan 2.1 image-to-video, 1.3B. Wan-AI has no such model: this is a community conversion of Alibaba PAI's.
class_path: genpd.predictors.video.WanI2V
init_args:
  weights: engineerA314/Wan2.1-Fun-V1.1-1.3B-InP-Diffusers
  steps: 50
  guidance: 5.0
  flow_shift: 3.0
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
