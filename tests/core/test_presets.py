import pytest

from genpd import InputError
from genpd.core.presets import read_preset

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB, "aliases"),
        (MERGES, "aliases"),
        ("a: &a [*a]", "aliases"),
        ("a: " + "[" * 600, "too deeply"),
        ("a: 1\na: 2", "twice"),
        ("a: 2024-13-45", "not valid YAML"),
    ],
    ids=["lists", "merges", "circle", "nesting", "repeat", "date"],
)
def test_a_hostile_file_is_refused(tmp_path, text, cause):
    (path := tmp_path / "model.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_preset("model", str(path))


def test_ordinary_aliases_work(tmp_path):
    (path := tmp_path / "model.yaml").write_text("a: &shared {steps: 4}\nb: {<<: *shared, seed: 1}")
    assert read_preset("model", str(path))["b"] == {"steps": 4, "seed": 1}
