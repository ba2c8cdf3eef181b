import gc
import subprocess
import sys
import weakref
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from genpd import InputError, PredictionError
from genpd.predictors.pretrained import memory
from genpd.predictors.recipe import Recipe
from genpd.registry import find_model
from tests.predictors.video.tiny import FAMILIES, NAMES


def flops(predictor, clip):
    predictor.load("cpu")
    with FlopCounterMode(display=False) as counter:
        predictor.predict(clip[None, :9, :, :, :32])
    return counter.get_total_flops()


def test_building_and_checking_a_preset_imports_no_model_library():
    script = (
        "import sys; from genpd.registry import find_model\n"
        f"for name in {NAMES}: find_model(name).build().check_weights()\n"
        "assert not {'diffusers', 'transformers', 'peft'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_subclass_starts_from_its_presets_settings(name):
    spec = find_model(name)
    unrecorded = {"init_args": None}  # only what was passed
    assert vars(spec.cls()) | unrecorded == vars(spec.build()) | unrecorded


@pytest.mark.parametrize(
    "options", [{"steps": 0}, {"steps": 10**6}, {"guidance": 0.5}, {"guidance": float("inf")}, {"block_cache": -1}]
)
def test_senseless_options_are_refused(build, options):
    with pytest.raises(InputError, match=f"`{next(iter(options))}` must be"):
        build("wan_i2v", **options).check_weights()


@pytest.mark.parametrize("name", FAMILIES)
def test_frozen_weights_save_arithmetic(build, loaded, clip, name):
    with_stock_layers = build(name, recipe=Recipe())
    assert flops(loaded(name), clip) < flops(with_stock_layers, clip)


@pytest.mark.parametrize("name", FAMILIES)
def test_offloading_is_recorded_and_changes_no_frame(build, loaded, clip, name):
    predictor = build(name, offload=True, compile=True).load("cpu")
    assert torch.equal(predictor.predict(clip[None, :9]), loaded(name).predict(clip[None, :9]))
    assert (predictor.provenance["offload"], predictor.provenance["compiled"]) == ("denoiser, block by block", "no")
    assert loaded(name).provenance["offload"] == "none"


@pytest.mark.parametrize(("free_gib", "offloads"), [(24, False), (2, True)])
def test_a_gpu_gets_offloading_only_if_the_model_does_not_fit(build, monkeypatch, free_gib, offloads):
    predictor, gpu, offloaded_to = build("svd"), torch.device("cuda"), []
    parts = predictor.read(predictor.open_checkpoint())
    monkeypatch.setattr(memory, "free_bytes", lambda _: free_gib * memory.GIB)
    monkeypatch.setattr(predictor, "to", lambda _: None)
    monkeypatch.setattr(parts["unet"], "enable_group_offload", lambda device, **_: offloaded_to.append(device))
    predictor.device = gpu
    predictor.assemble(parts)
    assert offloaded_to == [gpu] * offloads
    assert ("will be offloaded" in memory.describe_fit(1, gpu)) == offloads


@pytest.mark.parametrize("name", FAMILIES)
def test_float8_shrinks_the_denoiser_and_stays_close(build, loaded, clip, name):
    predictor = build(name, quantize="float8").load("cpu")
    assert memory.resident_bytes(predictor.network) < memory.resident_bytes(loaded(name).network)
    assert 0 < (predictor.predict(clip[None, :9]) - loaded(name).predict(clip[None, :9])).abs().mean() < 0.02


@pytest.mark.parametrize("name", ["ltx_13b", "wan_i2v"])
def test_block_caching_skips_work_and_carries_nothing_between_clips(build, loaded, clip, name):
    predictor = build(name, block_cache=10)
    first = predictor.predict(clip[None, :9])
    assert flops(predictor, 1 - clip) < flops(loaded(name), clip)
    assert torch.equal(predictor.predict(clip[None, :9]), first)
    with pytest.raises(InputError, match="block_cache"):
        build(name, block_cache=0.1, compile=True).check_weights()


@pytest.mark.parametrize("name", FAMILIES)
def test_a_step_does_nothing_that_a_cuda_graph_cannot_record(loaded, clip, monkeypatch, name):
    predictor, operations = loaded(name), set()

    class Listing(TorchDispatchMode):
        def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
            operations.add(operation.overloadpacket.__name__)
            return operation(*args, **kwargs or {})

    def denoise(*inputs):
        with Listing():
            return type(predictor).denoise(predictor, *inputs)

    monkeypatch.setattr(predictor, "denoise", denoise)
    predictor.predict(clip[None, :9])
    assert "addmm" in operations
    assert not operations & {"_local_scalar_dense", "lift_fresh", "nonzero"}  # reading a value, or sending one


@pytest.mark.parametrize(("name", "kinds"), [("ltx_2b", 1), ("svd", 1), ("wan_i2v", 1), ("wan_vace", 3)])
def test_compiling_traces_each_kind_of_block_once(build, loaded, clip, monkeypatch, name, kinds):
    graphs = []

    def backend(graph, _):  # generating code would take minutes
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    predictor = build(name, compile=True)
    for context in (clip[None, :9], clip[None, 8:]):
        torch.testing.assert_close(predictor.predict(context), loaded(name).predict(context))
    torch.compiler.reset()
    assert len(graphs) == kinds
    assert predictor.provenance["compiled"] == "yes"


@pytest.mark.parametrize("name", FAMILIES)
def test_dropping_a_predictor_frees_all_its_weights(build, clip, name):
    predictor = build(name, steps=1)
    predictor.predict(clip[None, :9])
    weights = [weakref.ref(weight) for weight in predictor.parameters()]
    del predictor
    gc.collect()
    assert not any(weight() is not None for weight in weights)


@pytest.mark.parametrize(
    "fail", [lambda *_: torch.empty(2**60), lambda *_: (_ for _ in ()).throw(torch.OutOfMemoryError("CUDA"))]
)
def test_running_out_of_memory_ends_in_advice(build, loaded, clip, monkeypatch, fail):
    monkeypatch.setattr(loaded("ltx_2b"), "denoise", fail)
    with pytest.raises(PredictionError, match=r"out of memory.*resolution"):
        loaded("ltx_2b").predict(clip[None, :9])
    monkeypatch.setattr(predictor := build("ltx_2b"), "to", fail)
    with pytest.raises(PredictionError, match=r"out of memory.*`offload`"):
        predictor.load("cpu")


@pytest.mark.parametrize("name", FAMILIES)
def test_nan_ends_in_advice_not_in_a_black_frame(build, clip, name):
    predictor = build(name, steps=1).load("cpu")
    next(predictor.network.parameters()).data = next(predictor.network.parameters()) * torch.nan
    with pytest.raises(PredictionError, match=r"NaN.*`dtype` to float32"):
        predictor.predict(clip[None, :9])
