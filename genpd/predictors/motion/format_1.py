"""Reading warpnet's weights of format 1, whose layers have other names, and five more outputs that faded a picture."""

from pathlib import Path

from torch import Tensor, nn

from genpd.predictors.trained import ADAPTER_FILE, FolderWeights, Saved

# What genpd 0.1.0 shipped. A LoRA of format 1 was fitted to them, and has no copy.
BASE_WEIGHTS = Path(__file__).with_name("warpnet_format_1.safetensors")


def upgrade_weights(network: nn.Module, weights: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Rename `weights` in place, and drop those outputs. It is a hook before `load_state_dict`."""
    for key in [key for key in weights if key.startswith((f"{prefix}planner.", f"{prefix}painter."))]:
        name, weight = _renamed(key.removeprefix(prefix)), weights.pop(key)
        weights[prefix + name] = weight[: len(network.get_parameter(name))] if name.startswith("decoder.2.") else weight


class UpgradedFolder(FolderWeights):
    """A model folder whose LoRA, if it has one, may be of format 1."""

    @property
    def replaces_network(self) -> bool:
        return super().replaces_network or (self.folder / ADAPTER_FILE).exists()

    def network(self) -> Saved:
        return super().network() if super().replaces_network else Saved.read(BASE_WEIGHTS)

    def adapter(self) -> Saved | None:
        if (saved := super().adapter()) is None:
            return None
        tensors = {_renamed(key): tensor for key, tensor in saved.tensors.items()}
        return Saved(tensors, {key: _renamed(value) for key, value in saved.metadata.items()}, saved.source)


def _renamed(text: str) -> str:
    return text.replace("planner", "encoder").replace("painter", "decoder")
