class_path: genpd.predictors.motion.warpnet.WarpNet
train:  # fine-tuning from the shipped weights
  resolution: 256x160
  steps: 2000
  batch_size: 8
  lr: 5.0e-5  # a few minutes of footage are overfitted at a higher rate
  warmup_steps: 50
  schedule: cosine
  ema_decay: 0.99
  hop: 1
  validate_every: 200
  validation_clips: 64
