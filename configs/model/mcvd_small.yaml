# A small MCVD that trains from scratch on a CPU.
base: mcvd
init_args:
  image_size: 32
  future_frames: 1
  channels: 32
  multipliers: [1, 2, 2]
  blocks_per_level: 1
  attention_levels: [2]
  head_channels: 32
  mask_past: 0.05
  mask_future: 0.9
train:
  steps: 6000
  batch_size: 8
  accumulate: 1
  lr: 2.0e-3
  warmup_steps: 100
  schedule: cosine
  ema_decay: 0.995
  validate_every: 1000
  validation_clips: 8
