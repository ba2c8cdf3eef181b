import pytest
import torch
import yaml

from genpd.core.errors import InputError
from genpd.predictors.mcvd import Mcvd
from genpd.predictors.mcvd.authors_config import read_architecture
from tests.predictors.mcvd.tiny import tiny_config

STEM = "unet.all_modules.2.weight"


def load(path):
    return Mcvd(str(path), sampler="ddim", dtype="float32").load("cpu")


def rewrite(checkpoint, change, **options):
    states = torch.load(checkpoint, weights_only=True)
    change(states)
    torch.save(states, checkpoint, **options)
    return states


def write_config(checkpoint, section, **changes):
    config = tiny_config()
    config[section] |= changes
    checkpoint.with_name("config.yml").write_text(yaml.dump(config))
    return checkpoint.with_name("config.yml")


@pytest.mark.parametrize("is_zip", [True, False])
def test_takes_the_averaged_weights(checkpoint, is_zip):
    states = rewrite(checkpoint, lambda states: None, _use_new_zipfile_serialization=is_zip)
    predictor = load(checkpoint.parent)
    assert torch.equal(predictor.network.stem.weight, states[4][STEM])
    assert predictor.provenance["state"] == "ema"


def test_a_run_without_an_average_gives_its_raw_weights(checkpoint):
    states = rewrite(checkpoint, list.pop)
    predictor = load(checkpoint)
    assert torch.equal(predictor.network.stem.weight, states[0][f"module.{STEM}"])
    assert predictor.provenance["state"] == "raw"


def test_the_old_name_of_the_output_norm(checkpoint):
    def rename(states):
        states[4] = {key.replace(".Norm_0", ""): weight for key, weight in states[4].items()}

    expected = load(checkpoint).network.state_dict()
    rewrite(checkpoint, rename)
    torch.testing.assert_close(load(checkpoint).network.state_dict(), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda states: states[4].pop(STEM), f"lacks {STEM}"),
        (lambda states: states[4].update(extra=torch.ones(1)), "also has extra"),
        (lambda states: states[4].update({STEM: torch.ones(1)}), r"is \[1\], not \[8, 21, 3, 3\]"),
        (lambda states: states[0]["module.betas"].mul_(2), "another noise schedule"),
        (lambda states: states.insert(0, "text"), "not laid out"),
        (list.clear, "not laid out"),
    ],
)
def test_loading_is_strict(checkpoint, change, message):
    rewrite(checkpoint, change)
    with pytest.raises(InputError, match=message):
        load(checkpoint)


def test_pickled_code_is_not_run(checkpoint, tmp_path):
    class LeavesAMark:
        def __reduce__(self):
            return open, (str(tmp_path / "mark"), "w")

    rewrite(checkpoint, lambda states: states[1].update(state=LeavesAMark()))
    with pytest.raises(InputError, match="never run"):
        load(checkpoint)
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize("damage", [lambda data: data[:5000], lambda data: b"", lambda data: b"<html>Quota</html>"])
def test_a_failed_download(checkpoint, damage):
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    with pytest.raises(InputError, match="Download it again"):
        load(checkpoint)


def test_missing_and_ambiguous_files(checkpoint):
    with pytest.raises(InputError, match="does not exist"):
        load(checkpoint.with_name("other.pt"))
    checkpoint.with_name("checkpoint_200.pt").touch()
    with pytest.raises(InputError, match=r"checkpoint_100\.pt, checkpoint_200\.pt"):
        load(checkpoint.parent)
    checkpoint.with_name("config.yml").unlink()
    with pytest.raises(InputError, match=r"no config\.yml"):
        load(checkpoint)


@pytest.mark.parametrize(
    ("section", "changes", "message"),
    [
        ("model", {"arch": "unetmore3d"}, "model.arch"),
        ("model", {"noise_in_cond": True}, "model.noise_in_cond"),
        ("model", {"version": "SMLD"}, "model.version"),
        ("model", {"ngf": "wide"}, "model.ngf must be a whole number"),
        ("model", {"ch_mult": "1,2"}, "model.ch_mult must be a list"),
        ("model", {"spade": "no"}, "model.spade must be true or false"),
        ("model", {"ngf": 16}, "not the network that its config.yml describes"),
        ("data", {"channels": 1}, "data.channels"),
        ("data", {"num_frames_future": 2}, "only interpolate"),
    ],
)
def test_unusable_settings_are_named(checkpoint, section, changes, message):
    write_config(checkpoint, section, **changes)
    with pytest.raises(InputError, match=message):
        load(checkpoint)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no data.image_size"),
        ("model: [", "cannot be read"),
        ("model: !!python/name:os.getcwd ''", "cannot be read"),
        ("model:\n  ngf: 8\n  ngf: 16\n", "stands twice"),
    ],
)
def test_a_broken_config(checkpoint, text, message):
    checkpoint.with_name("config.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        load(checkpoint)


def test_settings_as_overrides_leave_them(checkpoint):
    architecture = read_architecture(write_config(checkpoint, "model", ch_mult=(1, 1, 2), n_head_channels=-1))
    assert (architecture.multipliers, architecture.attention_levels, architecture.heads(16)) == ((1, 1, 2), (2,), 1)
