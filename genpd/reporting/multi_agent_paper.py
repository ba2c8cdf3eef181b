"""The tables of "Multi-Agent Video Prediction": 1 and 2 as its authors report them, and 3 from the link model."""

from genpd.runs.run_folder import Record
from genpd.simulation.compute import PAPER_DETECT_MS, PAPER_INPAINT_MS, PAPER_PREDICT_MS
from genpd.simulation.scenario import CONDITIONING_FRAMES, PAPER, PAPER_FRAME_BYTES, SEGMENT_FRAMES

MASK_BYTES = 2 * 1024
TABLE_1 = [
    {"strategy": "paper: Pred-only", "srt_mean_ms": 500, "srt_min_ms": 500, "srt_max_ms": 900},
    {"strategy": "paper: Multi-Agent", "srt_mean_ms": 275, "srt_min_ms": 50, "srt_max_ms": 500},
]
TABLE_2 = [
    {
        "strategy": "paper: Pred-only",
        "fvd": 437.56,
        "lpips": 0.0579,
        "unit_mse": 0.00272,
        "psnr": 25.69,
        "ssim": 0.9207,
    },
    {"strategy": "paper: Ours", "fvd": 178.75, "lpips": 0.0724, "unit_mse": 0.00347, "psnr": 24.63, "ssim": 0.8936},
]


def table_3() -> list[Record]:
    """Return the milliseconds of each part of recovering 20 frames at 5 Mbps, and the paper's totals."""
    pair = {"transmit_ms": _transmit_ms([PAPER_FRAME_BYTES] * CONDITIONING_FRAMES)}
    missing = SEGMENT_FRAMES - CONDITIONING_FRAMES
    repair = {"detect_ms": PAPER_DETECT_MS, "mask_ms": _transmit_ms([MASK_BYTES])}
    repair["inpaint_ms"] = CONDITIONING_FRAMES * PAPER_INPAINT_MS  # the paper counts these two frames as output
    methods = (
        ("Naive", {"transmit_ms": _transmit_ms([PAPER_FRAME_BYTES] * SEGMENT_FRAMES)}, 3280),
        ("Pred-only", pair | {"predict_ms": missing * PAPER_PREDICT_MS}, 1228),
        ("Multi-Agent", pair | repair | {"predict_ms": (missing - CONDITIONING_FRAMES) * PAPER_PREDICT_MS}, 1441),
    )
    return [
        {"method": method, **parts, "total_ms": sum(parts.values()), "paper_ms": paper_ms}
        for method, parts, paper_ms in methods
    ]


def _transmit_ms(sizes_bytes: list[int]) -> float:
    return 1000 * PAPER.trace.finish_s(0, sum(sizes_bytes))
