import os
from pathlib import Path

import pytest

from genpd import InputError
from genpd.teleop.keys import OperatorKey, VehicleKey, hash_token


def test_keys_are_private_and_neither_holds_the_others_secret(genpd):
    umask = os.umask(0)
    try:
        assert genpd("pair", "--out", "a/keys").status == 0
    finally:
        os.umask(umask)
    modes = {path.name: path.stat().st_mode & 0o777 for path in Path("a/keys").iterdir()}
    assert modes == {"vehicle.pem": 0o600, "operator.pem": 0o600}
    assert "PRIVATE KEY" not in Path("a/keys/vehicle.pem").read_text()
    assert OperatorKey.load("a/keys/operator.pem").token_hash == hash_token(VehicleKey.load("a/keys/vehicle.pem").token)


def test_keys_are_replaced_only_when_asked(genpd):
    genpd("pair")
    Path("keys/vehicle.pem").unlink()
    before = Path("keys/operator.pem").read_bytes()
    assert "--overwrite" in genpd("pair").err
    assert [path.read_bytes() for path in Path("keys").iterdir()] == [before]
    assert genpd("pair", "--overwrite").status == 0
    assert Path("keys/operator.pem").read_bytes() != before


def test_a_file_is_no_folder_for_keys(genpd):
    Path("keys").touch()
    assert "Cannot write keys" in genpd("pair").err


@pytest.mark.parametrize(
    ("kind", "own", "other"), [(VehicleKey, "vehicle", "operator"), (OperatorKey, "operator", "vehicle")]
)
def test_a_key_is_read_or_its_fault_named(genpd, kind, own, other):
    genpd("pair")
    text = Path(f"keys/{own}.pem").read_bytes()
    Path("windows.pem").write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    assert kind.load("windows.pem")
    Path("cut.pem").write_bytes(text[200:])
    for path, cause in [
        (f"keys/{other}.pem", f"is the {other}'s key"),
        ("cut.pem", "damaged"),
        ("none", "Cannot read"),
    ]:
        with pytest.raises(InputError, match=cause):
            kind.load(path)


def test_a_tilde_that_the_shell_left_means_the_home_folder(genpd, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    genpd("pair", "--out=~/keys")
    assert (tmp_path / "home" / "keys" / "vehicle.pem").is_file()
