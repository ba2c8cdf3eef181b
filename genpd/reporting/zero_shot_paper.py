"""Table I of "Towards Generative Predictive Display for Vision-Based Teleoperation", as its authors report it."""

_COLUMNS = ("model", "resolution", "mad", "mad_std", "sec_per_frame", "sec_per_frame_std", "rollout_s", "peak_vram_gib")
TABLE_I = [
    dict(zip(_COLUMNS, row, strict=True))
    for row in (
        ("ltx_13b", "256x160", 22.34, 3.32, 3.73, 0.10, 29.84, 46.68),
        ("ltx_13b", "512x320", 19.57, 2.10, 3.85, 0.08, 30.80, 46.68),
        ("ltx_2b", "256x160", 14.23, 3.83, 3.12, 0.07, 24.96, 25.97),
        ("ltx_2b", "512x320", 11.55, 2.67, 3.17, 0.09, 25.36, 25.97),
        ("svd", "256x160", 78.68, 11.00, 1.31, 0.06, 10.48, 3.15),
        ("svd", "512x320", 83.24, 26.10, 1.54, 0.05, 12.32, 3.44),
        ("wan_i2v", "256x160", 26.90, 2.81, 2.65, 0.07, 21.20, 10.80),
        ("wan_i2v", "512x320", 23.52, 6.29, 2.92, 0.05, 23.36, 10.80),
        ("wan_vace", "256x160", 89.42, 4.59, 2.54, 0.04, 20.32, 11.70),
        ("wan_vace", "512x320", 32.08, 6.29, 3.82, 0.09, 30.56, 13.58),
    )
]
