"""The real hub client against a transport that answers in this process. No socket is opened."""

import hashlib
import re
import shutil
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from huggingface_hub.utils import _http

from genpd import InputError
from genpd.predictors.pretrained import memory
from genpd.runs.identity import changes, identify

httpx = getattr(_http, "httpx2", None) or _http.httpx  # whichever this version of the client is built on
COMMIT = "0123456789abcdef" * 2 + "01234567"


class FakeHub:
    def __init__(self):
        self.repositories, self.downloads = {}, []
        self.is_gated = self.is_down = self.hides_sizes = False
        self.on_download = lambda: None
        self.commit, self.refusals = COMMIT, []

    def publish(self, name, folder):
        paths = (path for path in folder.rglob("*") if path.is_file())
        self.repositories[name] = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}

    def __call__(self, request):
        if self.is_down:
            raise httpx.ConnectError("Name or service not known")
        if self.refusals and (refusal := self.refusals.pop(0)):
            return refusal
        match = re.fullmatch(
            r"(?:/api/models)?/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", request.url.path
        )
        if not match or match[1] not in self.repositories:
            return httpx.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        name, action, revision, file = match.groups()
        files = self.repositories[name]
        if revision not in (None, "main", self.commit):
            return httpx.Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        if action == "resolve":
            return self.serve(request, file, files[file])
        listing = [
            {"type": "file", "path": path, "rfilename": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for path, data in files.items()
        ]
        siblings = [{"rfilename": path} for path in files] if self.hides_sizes else listing
        siblings = [{"blobId": entry.get("oid"), **entry} for entry in siblings]
        return httpx.Response(
            200, json=listing if action == "tree" else {"id": name, "sha": self.commit, "siblings": siblings}
        )

    def serve(self, request, file, data):
        if self.is_gated:
            return httpx.Response(401, headers={"X-Error-Code": "GatedRepo"})
        if span := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", "")):
            return httpx.Response(206, content=data[int(span[1]) : int(span[2]) + 1])
        if request.method == "GET":
            self.on_download()
            self.downloads.append(file)
        return httpx.Response(
            200, content=data, headers={"X-Repo-Commit": self.commit, "ETag": hashlib.sha1(data).hexdigest()}
        )


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    fake = FakeHub()
    fake.publish("someone/wan", tiny("wan_i2v"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("GENPD_CACHE", str(tmp_path / "genpd"))
    huggingface_hub.set_client_factory(lambda: httpx.Client(transport=httpx.MockTransport(fake)))
    yield fake
    huggingface_hub.set_client_factory(_http.default_client_factory)


def test_a_download_is_announced_first_and_takes_only_what_is_needed(hub, build, loaded, clip, caplog):
    extras = (
        "vae/model.bin",
        "vae/custom.py",
        "vae/old/model.safetensors",
        "vae/diffusion_pytorch_model.fp16.safetensors",
    )
    hub.repositories["someone/wan"] |= dict.fromkeys(extras, b"unwanted")
    said_before = []
    hub.on_download = lambda: said_before.append(caplog.text)

    predictor = build("wan_i2v", weights="someone/wan").load("cpu")

    assert re.search(r"GB from someone/wan at 0123456789ab, published by someone\..*GiB free: it fits", said_before[0])
    assert caplog.text.count("To download") == 1
    assert not set(extras) & set(hub.downloads)
    assert predictor.provenance["revision"] == COMMIT
    assert torch.equal(predictor.predict(clip[None, :9]), loaded("wan_i2v").predict(clip[None, :9]))


def test_a_mirror_that_reports_no_sizes_still_serves_the_files(hub, build, caplog):
    hub.hides_sizes = True
    assert build("wan_i2v", weights="someone/wan").load("cpu").provenance["revision"] == COMMIT
    assert "files of unreported size from someone/wan" in caplog.text


@pytest.mark.parametrize("is_down", [False, True])
def test_a_second_load_needs_no_download(hub, build, caplog, is_down):
    build("wan_i2v", weights="someone/wan").load("cpu")
    hub.downloads.clear()
    caplog.clear()
    hub.is_down = is_down
    assert build("wan_i2v", weights="someone/wan", prompt="another").load("cpu").provenance["revision"] == COMMIT
    assert not hub.downloads
    assert "To download" not in caplog.text
    assert ("Using the cached" in caplog.text) == is_down


def test_a_single_file_on_the_hub_replaces_its_pipelines_weights(hub, build):
    file = "transformer/diffusion_pytorch_model.safetensors"
    hub.repositories["maker/files"] = {"wan.safetensors": hub.repositories["someone/wan"][file], "big.safetensors": b""}
    predictor = build("wan_i2v", weights="maker/files/wan.safetensors", pipeline="someone/wan").load("cpu")
    assert {file, "wan.safetensors", "big.safetensors"} & set(hub.downloads) == {"wan.safetensors"}
    assert predictor.provenance["pipeline_revision"] == COMMIT
    with pytest.raises(InputError, match=r"has no file typo\.safetensors"):
        build("wan_i2v", weights="maker/files/typo.safetensors", pipeline="someone/wan").load("cpu")


@pytest.mark.parametrize(
    ("state", "options", "message"),
    [
        ({"is_gated": True}, {}, r"gated.*huggingface\.co/someone/wan.*hf auth login"),
        ({"is_down": True}, {}, r"Name or service not known.*`weights`"),
        ({}, {"weights": "someone/else"}, "not on the hub"),
        ({}, {"revision": "v9"}, "no such revision"),
    ],
)
def test_what_the_hub_refuses_ends_in_advice(hub, build, state, options, message):
    vars(hub).update(state)
    predictor = build("wan_i2v", **{"weights": "someone/wan"} | options)
    predictor.check_weights()  # offline, so it cannot know yet
    with pytest.raises(InputError, match=message):
        predictor.load("cpu")
    assert not hub.downloads


def test_nothing_is_downloaded_that_could_not_be_used(hub, build, monkeypatch):
    with pytest.raises(InputError, match="has no unet/"):
        build("svd", weights="someone/wan").load("cpu")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match="HF_HOME"):
        build("wan_i2v", weights="someone/wan").load("cpu")
    monkeypatch.setattr(memory, "free_bytes", lambda _: 1000)
    with pytest.raises(InputError, match="GiB of memory"):
        build("wan_i2v", weights="someone/wan").load("cpu")
    assert not hub.downloads


def identity(weights="someone/wan"):
    return identify({"model": {"class_path": "genpd.predictors.video.WanI2V", "init_args": {"weights": weights}}})


def test_a_commit_to_the_readme_changes_no_run_and_downloads_nothing(hub, build, caplog):
    before = identity()
    build("wan_i2v", weights="someone/wan").load("cpu")
    hub.commit, hub.downloads = "f" * 40, []
    hub.repositories["someone/wan"] |= {"README.md": b"new", "another.safetensors": b"new"}
    caplog.clear()
    build("wan_i2v", weights="someone/wan").load("cpu")
    assert (hub.downloads, "To download" in caplog.text, identity()) == ([], False, before)
    hub.is_down = True
    assert identity() == before
    assert build("wan_i2v", weights="someone/wan", prompt="another").load("cpu").provenance["revision"] == hub.commit


def test_a_commit_to_the_weights_is_another_run(hub):
    hub.is_down = True
    unknown = identity()
    hub.is_down = False
    before = identity()
    hub.repositories["someone/wan"]["vae/diffusion_pytorch_model.safetensors"] += b"new"
    assert (changes(unknown, before), changes(before, identity())) == ("", "the hub's someone/wan has changed")


def test_a_busy_hub_is_asked_again(hub, build, monkeypatch):
    waits_s = []
    monkeypatch.setattr("genpd.predictors.pretrained.hub.time", SimpleNamespace(sleep=waits_s.append))
    hub.refusals = [httpx.Response(429, headers={"Retry-After": "7"}), None, httpx.Response(503)]  # then a header read
    assert build("wan_i2v", weights="someone/wan").load("cpu").is_loaded
    assert waits_s == [7, 1]
    hub.refusals = [httpx.Response(503) for _ in range(5)]
    with pytest.raises(InputError, match="The hub is busy"):
        build("wan_i2v", weights="someone/other").load("cpu")


@pytest.mark.parametrize("reason", ["Invalid credentials in Authorization header", 'User Access Token "a" is expired'])
def test_an_expired_token_is_named(hub, build, reason):
    hub.refusals = [httpx.Response(401, headers={"X-Error-Message": reason})]
    with pytest.raises(InputError, match="refused your token"):
        build("wan_i2v", weights="someone/wan").load("cpu")


@pytest.mark.parametrize(("owner", "scheme"), [("Wan-AI", ""), ("someone", "hf://")])
def test_a_folder_named_like_a_publisher_hides_none_of_its_models(hub, build, tmp_path, monkeypatch, owner, scheme):
    monkeypatch.chdir(tmp_path)
    (tmp_path / owner).mkdir()
    hub.repositories[f"{owner}/wan"] = hub.repositories["someone/wan"]
    assert build("wan_i2v", weights=f"{scheme}{owner}/wan").load("cpu").provenance["revision"] == COMMIT
