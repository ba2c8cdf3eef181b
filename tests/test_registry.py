import json

import pytest

import genpd
from genpd.registry import find_model


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_yaml_file_names_a_class_and_its_options(tmp_path, encoding):
    path = tmp_path / "mine.YML"
    path.write_text("# café\r\n\r\nclass_path: tests.models.Linear\r\ninit_args:\r\n  gain: 5e-1\r\n", encoding)
    assert genpd.load_predictor(path).gain == 0.5
    assert genpd.load_predictor(path, gain=2).gain == 2


def test_a_yaml_file_can_build_on_a_preset(tmp_path):
    path = tmp_path / "quick.yaml"
    path.write_text("base: wan_i2v\ninit_args: {steps: 3}\ntrain: {lr: 0.5}")
    spec, base = find_model(path), find_model("wan_i2v")
    assert (spec.name, spec.class_path) == ("quick", base.class_path)
    assert (spec.options, spec.train) == ({**base.options, "steps": 3}, {**base.train, "lr": 0.5})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "key: value"),
        ("a: [", "not valid YAML"),
        ("class_path: tests.models.Linear\nsteps: 4", "unknown key 'steps'"),
        ("init_args: {gain: 1}", "needs a class_path"),
        ("class_path: tests.models.Linear\nclass_path: tests.models.Noisy", "twice"),
        ("class_path: tests.models.Linear\ninit_args: {gain: '0,5'}", "gain"),
        ("class_path: os.system\ninit_args: {command: ls}", "not a predictor"),
        ("class_path: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("#" * (2 << 20), "too large"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_yaml_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(genpd.InputError, match=cause):
        genpd.load_predictor(tmp_path / "bad.yaml")


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("warpnut", {}, "Choose from .*warpnet"),
        ("no.such.Class", {}, "Cannot import"),
        ("genpd.GridPredictor", {}, "write rollout"),
        ("genpd.predictors.trainable.TrainablePredictor", {}, "write encode and forecast and network"),
        ("persistence", {"steps": 2}, "no option 'steps'"),
        ("wan_i2v", {"steps": "many"}, "steps"),
    ],
)
def test_an_unknown_model_or_option_is_refused(model, options, cause):
    with pytest.raises(genpd.InputError, match=cause):
        genpd.load_predictor(model, **options)


def test_a_folder_must_be_one_that_this_version_can_read(tmp_path):
    with pytest.raises(genpd.InputError, match="as `weights`"):
        genpd.load_predictor(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(genpd.InputError, match="newer genpd"):
        genpd.load_predictor(tmp_path)


def test_a_class_whose_module_lacks_a_library_names_that_library(tmp_path, monkeypatch):
    (tmp_path / "my_models").mkdir()
    (tmp_path / "my_models" / "net.py").write_text("import a_missing_library")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(genpd.InputError, match="a_missing_library"):
        genpd.load_predictor("my_models.net.Net")
