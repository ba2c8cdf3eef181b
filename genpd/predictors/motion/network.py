"""warpnet's network. It outputs weights for measured motion rather than pixels, so it suits any size and speed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from genpd.predictors.motion.cues import EVIDENCE, VELOCITIES, Cues
from genpd.predictors.motion.layers import PerCell, UNet, zeroed
from genpd.predictors.motion.shake import ShakeFilter, displacement
from genpd.predictors.motion.transport import blur, follow, grid_of, sample

PLANNER_WIDTHS, HIDDEN, PAINTER_WIDTH = (48, 64, 96), 32, 32
PLANNER_OUTPUTS = {  # and their channels
    "mixes": 2 * VELOCITIES,  # the share of each measured velocity in the future one, and in its change
    "nudges": 4,  # what to add to those two
    "shaken": 2,  # how much of the whole-image motion to follow; a bonnet follows none
    "staying": 4,  # features for the painter, read where it paints
    "moving": 6,  # and read where the paint comes from
}
PAINTER_OUTPUTS = {
    "gain": 1,  # lengthen the flow
    "nudge": 2,  # add to it
    "fade": 1,  # weaken detail finer than a cell
    "haze": 1,  # weaken coarser detail
    "settles": 1,  # lean towards what this place has looked like through the track
    "light_stays": 1,  # leave lighting with the camera, as headlights and vignetting do
    "drifts": 1,  # continue the change in exposure
}
SLOW_CELLS = 0.03  # per step; keeps ratios of speeds finite
STILL_CELLS, NEARBY_CELLS = 0.01, 5.0  # where nothing nearby moves this fast, the picture keeps its tones
CHANGE_PER_STEP = 1 / 8
MAX_FADE = 0.6  # an operator must see an uncertain object, though erasing it would lower the error


class Plan(NamedTuple):
    """How a batch of tracks goes on, for all future times. Fields are (B, C, h, w); motion points back, in cells.

    Attributes:
        stream: A velocity that stays in place, and its change per step.
        shake_path: As in `Shake`.
        shaken: How much of that each cell follows, across and down.
        staying: Features for the painter.
        carried: The features that move with the picture, then `Cues.layers`.
        lively: 0 where the scene around a cell is still, up to 1.
        scales: (B, 3, 1, 1): the mean measured speed, and `Shake.doubt`.
        drift: As in `Cues`.
    """

    stream: Tensor
    shake_path: Tensor
    shaken: Tensor
    staying: Tensor
    carried: Tensor
    lively: Tensor
    scales: Tensor
    drift: Tensor


class Strokes(NamedTuple):
    """How to draw each of N future frames from the newest one, per cell.

    Attributes:
        flow: (N, 2, h, w): where to read the newest frame, in cells.
        strength: (N, 1, h, w): what to multiply the warped picture by; less than 1 where its place is uncertain.
        wash: (N, C, h, w): the coarse picture to add to that, with 1 for white.
    """

    flow: Tensor
    strength: Tensor
    wash: Tensor


class MotionNetwork(nn.Module):
    """A planner that runs once per track, and a small painter that runs once per future frame."""

    def __init__(self) -> None:
        super().__init__()
        head = nn.Conv2d(HIDDEN, sum(PLANNER_OUTPUTS.values()), 1)
        features = PLANNER_OUTPUTS["staying"] + PLANNER_OUTPUTS["moving"]
        for parameter in head.parameters():  # untrained, it follows the measured motion
            nn.init.zeros_(parameter[:-features])
        self.planner = nn.Sequential(UNet(2 * VELOCITIES + EVIDENCE + 6, PLANNER_WIDTHS, HIDDEN), head)
        self.shake = ShakeFilter()
        self.painter = nn.Sequential(
            PerCell(features + 9, PAINTER_WIDTH),
            nn.SiLU(),
            zeroed(PerCell(PAINTER_WIDTH, sum(PAINTER_OUTPUTS.values()))),
        )

    def plan(self, cues: Cues, dtype: torch.dtype = torch.float32) -> Plan:
        """Plan a batch. The convolutions run in `dtype`; geometry stays in float32."""
        newest = cues.velocities[:, :1]
        differences = cues.velocities[:, 1:] - newest
        local_speed = newest.abs().sum(2)
        shake = self.shake(cues.shake, cues.shortness)
        speed = local_speed.mean((2, 3), keepdim=True)
        scales = torch.cat([speed, shake.doubt[..., None, None]], 1)
        inputs = _planner_inputs(newest[:, 0], differences, cues.evidence, local_speed, scales).to(dtype)
        with torch.autocast(inputs.device.type, dtype, enabled=dtype != self.planner[1].weight.dtype):
            outputs = self.planner(inputs).contiguous().float()
        mixes, nudges, shaken, staying, moving = outputs.split(list(PLANNER_OUTPUTS.values()), 1)

        measured = torch.add(newest, differences[:, -2:].sum(1, keepdim=True), alpha=0.25)
        options = torch.cat([measured / 2, differences], 1)
        mixed = (mixes.unflatten(1, (2, -1, 1)) * options[:, None]).sum(2).flatten(1, 2)
        correction, change = torch.addcmul(mixed, nudges, speed, value=1 / 4).chunk(2, 1)
        shaken = 1.25 * torch.sigmoid(shaken + 1.4)
        velocity = torch.addcmul(measured[:, 0] + correction, shaken, shake.drift[..., None, None])
        stream = torch.cat([velocity, change * CHANGE_PER_STEP], 1)
        carried = torch.cat([moving, cues.layers.flatten(1, 2)], 1)
        lively = (blur(local_speed, NEARBY_CELLS) / STILL_CELLS - 1).clamp(0, 1)
        return Plan(stream, shake.path, shaken, staying, carried, lively, scales, cues.drift)

    def paint(self, plan: Plan, steps: Tensor, fading: float = 1.0) -> Strokes:
        """Decide the frames `steps` (B, S) ahead, in the order of `steps.flatten()`. `fading` scales all fading."""
        if steps.shape[1] > 1:
            plan = Plan(*(part[:, None].expand(-1, steps.shape[1], *part.shape[1:]).flatten(0, 1) for part in plan))
        ahead = steps.reshape(-1, 1, 1, 1)
        streamed, reach = follow(plan.stream, ahead), plan.scales * ahead
        outputs = self.painter(_painter_inputs(plan, ahead, streamed.detach(), reach))
        gain, nudge, tones = outputs.tensor_split([1, 3], 1)
        flow = torch.add(streamed, torch.addcmul(streamed * gain, nudge, reach[:, :1]), alpha=1 / 4)
        flow = torch.addcmul(flow, plan.shaken, displacement(plan.shake_path, ahead[..., 0])[..., None, None])
        return Strokes(flow, *_toning(plan, flow.detach(), tones, ahead, fading))


def _planner_inputs(
    newest: Tensor, differences: Tensor, evidence: Tensor, local_speed: Tensor, scales: Tensor
) -> Tensor:
    """Bring the cues to a size of about 1. Motion is given relative to the track's own speed."""
    unit = scales[:, :1] + SLOW_CELLS
    motion = torch.cat([newest / unit, differences.flatten(1, 2) * (4 / (local_speed + unit))], 1)
    inputs = [
        _compressed(motion),
        evidence,
        _logarithm(local_speed),
        _logarithm(scales).expand(-1, -1, *newest.shape[2:]),
        grid_of(newest).places.expand_as(newest),
    ]
    return torch.cat(inputs, 1)


def _painter_inputs(plan: Plan, ahead: Tensor, streamed: Tensor, reach: Tensor) -> Tensor:
    places, scale = grid_of(streamed)
    beyond_edge = (torch.addcmul(places, streamed, scale).abs() - 1).relu() / scale
    inputs = [
        plan.staying,
        sample(plan.carried[:, : PLANNER_OUTPUTS["moving"]], streamed),
        _compressed(torch.cat([streamed / (reach[:, :1] + SLOW_CELLS), beyond_edge], 1)),
        _logarithm(streamed.abs().sum(1, keepdim=True)),
        torch.cat([_logarithm(reach), (ahead / 4 - 1).clamp(max=1.5)], 1).expand(-1, -1, *streamed.shape[2:]),
    ]
    return torch.cat(inputs, 1)


def _toning(plan: Plan, flow: Tensor, tones: Tensor, ahead: Tensor, fading: float) -> tuple[Tensor, Tensor]:
    """Return the strength and the wash: the coarse corrections that a warp cannot make."""
    picture, lighting, mean = plan.carried[:, PLANNER_OUTPUTS["moving"] :].detach().chunk(3, 1)
    picture, moved_lighting = sample(torch.cat([picture, lighting], 1), flow).chunk(2, 1)
    shares = torch.sigmoid(2 * tones - 2) * (plan.lively * ahead.clamp(max=1))
    fade, haze, settles, light_stays, drifts = shares.split(1, 1)
    most = MAX_FADE * fading
    softened = picture.lerp(moved_lighting, haze).lerp(mean, settles)
    wash = picture * torch.addcmul(most * (fade - 1), drifts, ahead * plan.drift)
    return 1 - most * fade, torch.addcmul(torch.add(wash, softened, alpha=most), light_stays, lighting - moved_lighting)


def _compressed(values: Tensor) -> Tensor:
    """Tame outliers, keeping small values and signs."""
    return values * (1 + values.abs()).rsqrt()


def _logarithm(cells: Tensor) -> Tensor:
    return (cells + SLOW_CELLS).log() / 2
