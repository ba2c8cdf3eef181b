import json
import re
import shutil

import diffusers
import pytest
import torch
from safetensors.torch import load_file, save_file

from genpd import InputError
from genpd.predictors.pretrained import memory
from tests.predictors.video.tiny import ltx_vae, tiny_pipeline

TRANSFORMER_FILE = "transformer/diffusion_pytorch_model.safetensors"


@pytest.fixture
def copy(tiny, tmp_path):
    return lambda name: shutil.copytree(tiny(name), tmp_path / name)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("part", ["transformer", "vae", "text_encoder", "tokenizer", "image_encoder"])
def test_a_missing_part_is_named_before_anything_loads(build, copy, part):
    shutil.rmtree((folder := copy("wan_i2v")) / part)
    with pytest.raises(InputError, match=f"has no {part}/"):
        build("wan_i2v", weights=str(folder)).check_weights()


def test_a_pickle_is_never_read(build, copy):
    path = (folder := copy("ltx_2b")) / TRANSFORMER_FILE
    torch.save(load_file(path), path.with_suffix(".bin"))
    path.unlink()
    with pytest.raises(InputError, match="no safetensors weights in transformer/"):
        build("ltx_2b", weights=str(folder)).check_weights()
    with pytest.raises(InputError, match=r"not a \.safetensors file"):
        build("ltx_2b", weights=str(path.with_suffix(".bin"))).check_weights()


def test_a_checkpoints_own_code_is_never_run(build, copy, tmp_path):
    folder, marker = copy("ltx_2b"), tmp_path / "ran"
    for part in ("tokenizer", "text_encoder", "transformer"):
        (folder / part / "custom.py").write_text(f"open({str(marker)!r}, 'w')\nclass Custom: pass\n")
    edit_json(folder / "tokenizer/tokenizer_config.json", auto_map={"AutoTokenizer": ["custom.Custom"] * 2})
    edit_json(folder / "text_encoder/config.json", auto_map={"AutoModel": "custom.Custom"})
    edit_json(folder / "model_index.json", transformer=["custom", "Custom"])
    build("ltx_2b", weights=str(folder)).load("cpu")
    assert not marker.exists()


@pytest.mark.parametrize(
    "file", [TRANSFORMER_FILE, "text_encoder/model.safetensors", "image_encoder/model.safetensors"]
)
def test_a_missing_weight_is_not_left_random(build, copy, file):
    weights = load_file(path := (folder := copy("wan_i2v")) / file)
    del weights[max(key for key in weights if re.search(r"(blocks?|layers)\.0", key))]
    save_file({key: value.clone() for key, value in weights.items()}, path, {"format": "pt"})
    with pytest.raises(InputError, match=f"{path.parent.name}.*1 weights are missing"):
        build("wan_i2v", weights=str(folder)).load("cpu")


@pytest.mark.parametrize("file", [TRANSFORMER_FILE, "vae/config.json", "tokenizer/tokenizer.json"])
def test_a_truncated_file_is_refused(build, copy, file):
    path = (folder := copy("ltx_2b")) / file
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=path.parent.name):
        build("ltx_2b", weights=str(folder)).load("cpu")


def test_a_tokenizer_without_its_vocabulary_is_refused(build, copy):
    ((folder := copy("ltx_2b")) / "tokenizer/tokenizer.json").unlink()
    with pytest.raises(InputError, match="tokenizer"):
        build("ltx_2b", weights=str(folder)).load("cpu")


@pytest.mark.parametrize(
    ("name", "other", "message"),
    [("wan_vace", "wan_i2v", "it is a WanTransformer3DModel"), ("svd", "ltx_2b", "has no unet/")],
)
def test_another_models_pipeline_is_refused(build, tiny, name, other, message):
    with pytest.raises(InputError, match=message):
        build(name, weights=str(tiny(other))).load("cpu")


def test_wan_text_to_video_is_not_taken_for_image_to_video(build, copy):
    config = {**tiny_pipeline("wan_i2v").transformer.config, "image_dim": None, "added_kv_proj_dim": None}
    diffusers.WanTransformer3DModel.from_config(config).save_pretrained((folder := copy("wan_i2v")) / "transformer")
    with pytest.raises(InputError, match=r"not Wan 2\.1 image-to-video"):
        build("wan_i2v", weights=str(folder)).load("cpu")


@pytest.mark.parametrize("weights", ["", "nowhere", "/no/such/folder", "here/missing", "a/b.safetensors", "a/b/c"])
def test_a_mistyped_path_is_not_sent_to_the_hub(build, tmp_path, monkeypatch, weights):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="There are no weights at"):
        build("wan_i2v", weights=weights).check_weights()


def test_half_precision_variants_and_shards_load(build, loaded, clip, tmp_path):
    tiny_pipeline("svd").save_pretrained(tmp_path, variant="fp16", max_shard_size="300KB")
    assert len(list(tmp_path.glob("unet/*fp16*.safetensors"))) > 1
    predictor = build("svd", weights=str(tmp_path))
    torch.testing.assert_close(predictor.predict(clip[None, :9]), loaded("svd").predict(clip[None, :9]))


def makers_vae_key(key):
    """Name a weight as Lightricks' files do: blocks and resamplers in one numbered list."""
    key = re.sub(r"down_blocks\.(\d)(\.downsamplers\.0)?", lambda m: f"down_blocks.{2 * int(m[1]) + bool(m[2])}", key)
    key = re.sub(r"up_blocks\.(\d)(\.upsamplers\.0)?", lambda m: f"up_blocks.{2 * int(m[1]) + 2 - bool(m[2])}", key)
    for ours, theirs in {
        "encoder.mid_block": "encoder.down_blocks.8",
        "decoder.mid_block": "decoder.up_blocks.0",
        "decoder.time_embedder": "decoder.last_time_embedder",
        "decoder.scale_shift_table": "decoder.last_scale_shift_table",
        "resnets": "res_blocks",
        "latents_mean": "per_channel_statistics.mean-of-means",
        "latents_std": "per_channel_statistics.std-of-means",
    }.items():
        key = key.replace(ours, theirs)
    return f"vae.{key}"


def test_an_ltx_single_file_supplies_both_transformer_and_autoencoder(build, clip, tmp_path):
    pipeline = tiny_pipeline("ltx_2b")
    # diffusers recognises the layout of 0.9.5 by this last width.
    pipeline.vae = ltx_vae(block_out_channels=(8, 16, 32, 256, 2048), layers_per_block=(1, 1, 1, 0, 0))
    pipeline.save_pretrained(folder := tmp_path / "pipeline")
    expected = build("ltx_2b", weights=str(folder)).predict(clip[None, :9])
    tensors = {makers_vae_key(key): value for key, value in pipeline.vae.state_dict().items()}
    for key, value in pipeline.transformer.state_dict().items():
        tensors["model.diffusion_model." + key.replace("proj_in", "patchify_proj")] = value
    save_file(tensors, file := tmp_path / "ltxv.safetensors")
    for part in ("transformer", "vae"):
        (folder / part / "diffusion_pytorch_model.safetensors").unlink()

    predictor = build("ltx_2b", weights=str(file), pipeline=str(folder))

    torch.testing.assert_close(predictor.predict(clip[None, :9]), expected)
    assert predictor.provenance["pipeline"] == str(folder)
    del tensors["model.diffusion_model.proj_out.bias"]
    save_file(tensors, file := tmp_path / "incomplete.safetensors")
    with pytest.raises(InputError, match=r"incomplete\.safetensors does not load"):
        build("ltx_2b", weights=str(file), pipeline=str(folder)).load("cpu")


def test_a_wan_single_file_supplies_the_transformer(build, loaded, copy, clip, tmp_path):
    file = ((folder := copy("wan_i2v")) / TRANSFORMER_FILE).rename(tmp_path / "wan.safetensors")
    predictor = build("wan_i2v", weights=str(file), pipeline=str(folder))
    torch.testing.assert_close(predictor.predict(clip[None, :9]), loaded("wan_i2v").predict(clip[None, :9]))
    with pytest.raises(InputError, match="cannot read a single file"):
        build("svd", weights=str(file)).check_weights()


def test_weights_too_large_for_memory_are_refused_unread(build, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda _: 1000)
    with pytest.raises(InputError, match="use a GPU or a smaller model"):
        build("svd").load("cpu")
