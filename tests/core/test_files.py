import os

import pytest

from genpd.core import digests
from genpd.core.errors import InputError, OutputExistsError
from genpd.core.files import check_output


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_replaced_under_any_name(tmp_path, link):
    (source := tmp_path / "drive.mp4").write_text("mine")
    link(source, tmp_path / "other.mp4")
    with pytest.raises(InputError, match="is an input"):
        check_output(tmp_path / "other.mp4", ["synthetic", source], overwrite=True)


def test_another_file_is_replaced_only_when_asked(tmp_path):
    check_output(path := tmp_path / "new" / "out.mp4")
    path.parent.mkdir()
    path.touch()
    check_output(path, overwrite=True)
    with pytest.raises(OutputExistsError):
        check_output(path)


@pytest.mark.parametrize("name", ["loop", "loop/out.mp4", "file/out.mp4", "."])
def test_a_path_that_cannot_be_a_file_is_refused(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "file").touch()
    with pytest.raises(InputError):
        check_output(tmp_path / name, overwrite=True)


def test_a_large_file_is_read_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "LARGE_FILE_BYTES", 1)
    monkeypatch.setattr(digests, "SETTLED_NS", -(10**9))
    (path := tmp_path / "weights").write_text("first")
    first = digests.file_digest(path)
    digests._settled_digest.cache_clear()
    with monkeypatch.context() as patch:
        patch.delattr(digests, "_read_digest")
        assert digests.file_digest(path) == first
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text("other")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digests.file_digest(path) != first
