import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from floodcore.runtime import backends, keras_runtime
from tests.support.requirements import skip_or_fail

select_backend = keras_runtime.select_backend.__wrapped__


@pytest.mark.parametrize("name", ["jax", "torch"])
def test_keras_runtime_on_other_backend(name, tmp_path):
    """A process can have only one Keras backend."""
    if not importlib.util.find_spec(name):
        skip_or_fail(f"requires {name}: install the `test-backends` extra")
    test_path = Path(__file__).with_name("test_keras_runtime.py")
    command = [sys.executable, "-m", "pytest", "-n0", "-q", f"--basetemp={tmp_path}", test_path]
    environment = os.environ | {"KERAS_BACKEND": name, "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}  # compiles faster
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize(
    ("installed", "with_gpu", "requested", "expected"),
    [
        ("tensorflow jax torch", "", "", "tensorflow"),
        ("tensorflow jax torch", "tensorflow jax torch", "", "tensorflow"),
        ("tensorflow jax torch", "torch", "", "torch"),
        ("tensorflow jax torch", "torch", "jax", "jax"),
        ("tensorflow", "", "torch", "tensorflow"),
        ("tensorflow jax", "", "numpy", "tensorflow"),
        ("jax torch", "", "", "jax"),
    ],
)
def test_select_backend_by_preference(monkeypatch, installed, with_gpu, requested, expected):
    monkeypatch.delitem(sys.modules, "keras", raising=False)
    monkeypatch.setenv("KERAS_BACKEND", requested)
    for backend in backends.BACKENDS:
        monkeypatch.setattr(type(backend), "is_installed", lambda self: self.name in installed)
        monkeypatch.setattr(type(backend), "has_gpu_support", lambda self: self.name in with_gpu)
    assert select_backend().name == expected


@pytest.mark.parametrize(
    ("system", "machine", "has_driver", "library", "expected"),
    [
        ("darwin", "arm64", False, "libtorch_cpu.dylib", True),
        ("win32", "AMD64", True, "torch_cuda.dll", True),
        ("win32", "AMD64", True, "torch_cpu.dll", False),
        ("win32", "AMD64", False, "torch_cuda.dll", False),
        ("linux", "x86_64", True, "libtorch_cuda.so", True),
    ],
)
def test_torch_has_gpu_support_by_platform(monkeypatch, tmp_path, system, machine, has_driver, library, expected):
    (tmp_path / "torch" / "lib").mkdir(parents=True)
    (tmp_path / "torch" / "lib" / library).touch()
    (tmp_path / "torch" / "__init__.py").touch()
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        patch.delitem(sys.modules, "torch", raising=False)
        patch.setattr(backends.sys, "platform", system)
        patch.setattr(backends.platform, "machine", lambda: machine)
        patch.setattr(backends, "has_nvidia_driver", lambda: has_driver)
        assert backends.TorchBackend().has_gpu_support() is expected
