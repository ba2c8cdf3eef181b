# The set-up of "Multi-Agent Video Prediction". Keys are simulate's options.
command: simulate
trace: [paper_gap]
strategy: [hold, predict, agents_paper, adaptive, adaptive_predict]
model: [mcvd]
model.sampler: ddpm  # the MCVD authors' sampler
model.steps: 100
model.final_denoise: true
detector: yolo
detector.tracker: bytetrack  # Ultralytics' stock tracker, and the confidence that it is fed
detector.min_score: 0.1
link.codec: fixed
compute: paper
max_age_ms: 2000  # the next pair of frames is ready 1.5 s after the last was captured
