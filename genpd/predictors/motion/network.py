"""warpnet's network. It outputs weights for measured motion rather than pixels, so it suits any size and speed."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from genpd.predictors.motion.blocks import PerCell, UNet, zeroed
from genpd.predictors.motion.cues import EVIDENCE, VELOCITIES, Cues
from genpd.predictors.motion.format_1 import upgrade_weights
from genpd.predictors.motion.shake import ShakeFilter, displacement
from genpd.predictors.motion.transport import follow, grid_of, sample

ENCODER_WIDTHS, HIDDEN, DECODER_WIDTH = (48, 64, 96), 32, 32
ENCODER_OUTPUTS = {  # and their channels
    "mixes": 2 * VELOCITIES,  # the share of each measured velocity in the future one, and in its change
    "nudges": 4,  # what to add to those two
    "shake_gain": 2,  # how much of the whole-image motion to follow; a bonnet follows none
    "target_features": 4,  # for the decoder, read at the cell that it draws
    "source_features": 6,  # and read where that cell's content comes from
}
DECODER_OUTPUTS = 3  # how much to lengthen the flow, and what to add to it
SLOW_CELLS = 0.03  # per step; keeps ratios of speeds finite
CHANGE_PER_STEP = 1 / 8


class Encoding(NamedTuple):
    """How a batch of tracks goes on, for all future times. Fields are (B, C, h, w); motion points back, in cells.

    Attributes:
        stream: A velocity that stays in place, and its change per step.
        shake_path: As in `Shake`.
        shake_gain: How much of that each cell follows, across and down.
        target_features: As in `ENCODER_OUTPUTS`.
        source_features: As in `ENCODER_OUTPUTS`.
        scales: (B, 3, 1, 1): the mean measured speed, and `Shake.uncertainty`.
    """

    stream: Tensor
    shake_path: Tensor
    shake_gain: Tensor
    target_features: Tensor
    source_features: Tensor
    scales: Tensor


class MotionNetwork(nn.Module):
    """An encoder that runs once per track, and a small decoder that runs once per future frame."""

    def __init__(self) -> None:
        super().__init__()
        head = nn.Conv2d(HIDDEN, sum(ENCODER_OUTPUTS.values()), 1)
        features = ENCODER_OUTPUTS["target_features"] + ENCODER_OUTPUTS["source_features"]
        for parameter in head.parameters():  # untrained, it follows the measured motion
            nn.init.zeros_(parameter[:-features])
        self.encoder = nn.Sequential(UNet(2 * VELOCITIES + EVIDENCE + 6, ENCODER_WIDTHS, HIDDEN), head)
        self.shake = ShakeFilter()
        self.decoder = nn.Sequential(
            PerCell(features + 9, DECODER_WIDTH), nn.SiLU(), zeroed(PerCell(DECODER_WIDTH, DECODER_OUTPUTS))
        )
        self.register_load_state_dict_pre_hook(upgrade_weights)

    def encode(self, cues: Cues, dtype: torch.dtype = torch.float32) -> Encoding:
        """Encode a batch. The convolutions run in `dtype`; geometry stays in float32."""
        newest = cues.velocities[:, :1]
        differences = cues.velocities[:, 1:] - newest
        local_speed = newest.abs().sum(2)
        shake = self.shake(cues.shake, cues.shortness)
        speed = local_speed.mean((2, 3), keepdim=True)
        scales = torch.cat([speed, shake.uncertainty[..., None, None]], 1)
        inputs = _encoder_inputs(newest[:, 0], differences, cues.evidence, local_speed, scales).to(dtype)
        with torch.autocast(inputs.device.type, dtype, enabled=dtype != self.encoder[1].weight.dtype):
            outputs = self.encoder(inputs).contiguous().float()
        mixes, nudges, shake_gain, target_features, source_features = outputs.split(list(ENCODER_OUTPUTS.values()), 1)

        measured = torch.add(newest, differences[:, -2:].sum(1, keepdim=True), alpha=0.25)
        options = torch.cat([measured / 2, differences], 1)
        mixed = (mixes.unflatten(1, (2, -1, 1)) * options[:, None]).sum(2).flatten(1, 2)
        correction, change = torch.addcmul(mixed, nudges, speed, value=1 / 4).chunk(2, 1)
        shake_gain = 1.25 * torch.sigmoid(shake_gain + 1.4)
        velocity = torch.addcmul(measured[:, 0] + correction, shake_gain, shake.drift[..., None, None])
        stream = torch.cat([velocity, change * CHANGE_PER_STEP], 1)
        return Encoding(stream, shake.path, shake_gain, target_features, source_features, scales)

    def decode(self, encoding: Encoding, steps: Tensor) -> Tensor:
        """Return the backward flows (B * S, 2, h, w), in cells, of the frames `steps` (B, S) ahead."""
        if steps.shape[1] > 1:
            copies = (part[:, None].expand(-1, steps.shape[1], *part.shape[1:]).flatten(0, 1) for part in encoding)
            encoding = Encoding(*copies)
        ahead = steps.reshape(-1, 1, 1, 1)
        streamed, reach = follow(encoding.stream, ahead), encoding.scales * ahead
        gain, nudge = self.decoder(_decoder_inputs(encoding, ahead, streamed.detach(), reach)).tensor_split([1], 1)
        flow = torch.add(streamed, torch.addcmul(streamed * gain, nudge, reach[:, :1]), alpha=1 / 4)
        shaken = displacement(encoding.shake_path, ahead[..., 0])[..., None, None]
        return torch.addcmul(flow, encoding.shake_gain, shaken)


def _encoder_inputs(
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


def _decoder_inputs(encoding: Encoding, ahead: Tensor, streamed: Tensor, reach: Tensor) -> Tensor:
    places, scale = grid_of(streamed)
    beyond_edge = (torch.addcmul(places, streamed, scale).abs() - 1).relu() / scale
    inputs = [
        encoding.target_features,
        sample(encoding.source_features, streamed),
        _compressed(torch.cat([streamed / (reach[:, :1] + SLOW_CELLS), beyond_edge], 1)),
        _logarithm(streamed.abs().sum(1, keepdim=True)),
        torch.cat([_logarithm(reach), (ahead / 4 - 1).clamp(max=1.5)], 1).expand(-1, -1, *streamed.shape[2:]),
    ]
    return torch.cat(inputs, 1)


def _compressed(values: Tensor) -> Tensor:
    """Tame outliers, keeping small values and signs."""
    return values * (1 + values.abs()).rsqrt()


def _logarithm(cells: Tensor) -> Tensor:
    return (cells + SLOW_CELLS).log() / 2
