# A small MCVD that trains from scratch on a CPU.
base: mcvd
init_args:
  image_size: 32
  future_frames: 1
  channels: 64
  multipliers: [1, 1, 1]
  blocks_per_level: 1
  attention_levels: []
  head_channels: 64
  predicts_velocity: true
  mask_past: 0.02
  mask_future: 0.9
train:
  steps: 7000
  batch_size: 4
  accumulate: 1
  lr: 1.5e-3
  warmup_steps: 100
  schedule: cosine
  ema_decay: 0.995
  horizon: 6
  max_clips: 6000
  validate_every: 1000
  validation_clips: 8
