# The grid of "Towards Generative Predictive Display for Vision-Based Teleoperation". Keys are evaluate's options.
model: [ltx_13b, ltx_2b, svd, wan_i2v, wan_vace]
resolution: [256x160, 512x320]
data.context: 9
data.horizon: 8
