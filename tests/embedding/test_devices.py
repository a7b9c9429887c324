"""The choice of device, and the GPU itself where there is one."""

import os

import numpy as np
import pytest

from mnemo.embedding import local
from mnemo.errors import ConfigError
from tests.embedding.parts import embedder, needs_torch, tiny_model

DEVICE = local.choose_device("auto", os.environ)
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")
no_gpu = pytest.mark.skipif(DEVICE != "cpu", reason="needs a machine without a GPU")

BULK = [f"job {n} retries {'slowly ' * (n % 40)}after a timeout".ljust(2000) for n in range(500)]


@pytest.mark.parametrize("device", sorted({"cuda", "mps"} - {DEVICE}))
def test_an_absent_device_is_an_error(device):
    with pytest.raises(ConfigError, match=f"device {device} is not available"):
        embedder(device=device)


def test_cuda_needs_a_driver_a_build_for_it_and_leave_to_use_it(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "_DRIVERS", [tmp_path])
    monkeypatch.setattr(local, "torch_folder", lambda: tmp_path / "for-cpu")
    with pytest.raises(ConfigError, match="CPU only"):
        local.choose_device("cuda", {})
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libtorch_cuda.so").touch()
    monkeypatch.setattr(local, "torch_folder", lambda: tmp_path)
    assert local.choose_device("auto", {}) == "cuda"
    assert local.choose_device("cpu", {}) == "cpu"
    with pytest.raises(ConfigError, match="CUDA_VISIBLE_DEVICES"):
        local.choose_device("cuda", {"CUDA_VISIBLE_DEVICES": ""})


@needs_torch
@no_gpu
def test_a_gpu_that_fails_is_an_error_only_when_it_was_asked_for(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path))
    model = tiny_model(tmp_path / "model")
    expected = embedder(model=model).embed(BULK)
    monkeypatch.setattr(local, "choose_device", lambda *_: "cuda")
    assert np.array_equal(embedder(model=model).embed(BULK), expected)
    with pytest.raises(ConfigError, match="cuda is not available"):
        embedder(model=model, device="cuda").embed(BULK)


@needs_gpu
@pytest.mark.parametrize("provider", ["onnx", "torch"])
@pytest.mark.parametrize("device", ["auto", DEVICE])
def test_bulk_goes_to_the_gpu_and_cues_stay_on_the_cpu(provider, device):
    gpu, cpu = embedder(provider=provider, device=device), embedder(device="cpu")
    vectors = gpu.embed(BULK)[::25]
    assert (vectors * embedder(provider="torch", device="cpu").embed(BULK[::25])).sum(1).min() > 0.9999
    assert 0.97 < (vectors * cpu.embed(BULK[::25])).sum(1).min() < 0.999
    assert np.array_equal(gpu.embed_cue("retry"), cpu.embed_cue("retry"))
