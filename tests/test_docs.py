"""The manual's commands parse, those that need no download run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from genpd.cli import build_parser
from genpd.cli.arguments import parse
from tests.cli.test_runs import in_subprocess
from tests.footage import moving_frames, save_frames, save_video

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEEDS_DOWNLOAD = re.compile(
    r"wan_|ltx_|svd|zero_shot|multi_agent|detr|yolo|lpips|fvd|agents_paper|\.weights|CITYSCAPES|FOOTAGE|FIRST_RUN"
)
COMMAND = re.compile(r"(?:python (evaluate|train)\.py|genpd (\w+))(.*)")


def blocks(page, languages):
    return re.findall(rf"```(?:{languages})\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh|bash")).replace("\\\n", " ").splitlines()
    matches = filter(None, map(COMMAND.fullmatch, lines))
    return [[match[1] or match[2], *shlex.split(match[3], comments=True)] for match in matches]


def shortened(argv):
    """Add what makes a command quick. Later options win."""
    if argv[0] == "drive":
        return [*argv, "--streets", "1", "--seconds", "1", "--resolution", "128x80", "--display", "hold"]
    if argv[0] not in ("evaluate", "simulate", "train"):
        return argv
    small = [] if "--resolution" in argv or "mcvd" in " ".join(argv) else ["--resolution", "128x80"]
    small += ["--data.scenes", "2", "--data.scene_seconds", "2"]
    training = ["--steps", "1", "--train.batch_size", "1", "--train.accumulate", "1", "--train.validation_clips", "1"]
    return argv + small + (training if argv[0] == "train" else [])


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_documented_commands_run(page, genpd, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for seed in range(2):
        save_video(tmp_path / "MY_DRIVES" / f"{seed}.mp4", moving_frames(36, (128, 80), seed=seed))
    save_video(tmp_path / "MY_VIDEO.mp4", moving_frames(36, (128, 80)))
    save_frames(tmp_path / "CARLA" / "0000" / "image", moving_frames(36))
    Path("MY_TRACE.csv").write_text("time_s,uplink_mbps\n0,8\n1,0.2\n2,8\n")
    for block in blocks(page, "python"):
        if name := re.match(r"# (\w+\.py)\n", block):
            Path(name[1]).write_text(block)

    for argv in commands(page):
        assert parse(build_parser(), argv).command
        is_full_size_mcvd = {"mcvd", "mcvd_cityscapes"} & set(argv)
        if (
            argv[0] in ("live", "send", "receive")
            or "--play" in argv
            or is_full_size_mcvd
            or NEEDS_DOWNLOAD.search(" ".join(argv))
        ):
            continue  # servers never end, and have tests of their own
        if "--devices" in argv:
            assert in_subprocess(*shortened(argv)) == 0, argv
        else:
            result = genpd(*shortened(argv))
            assert result.status == 0, (argv, result.err)


@pytest.mark.parametrize("name", ["README.md", "docs/models.md", "docs/fine-tuning.md"])
def test_documented_python_runs(name):
    programs = blocks(ROOT / name, "python")
    assert programs
    for program in programs:
        exec(program, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
