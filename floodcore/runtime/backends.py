"""What differs between the Keras backends: GPU discovery and function compilation.

Importing a backend takes seconds, so `is_installed` and `has_gpu_support` only inspect the filesystem.
"""

import ctypes.util
import functools
import importlib.util
import platform
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from floodcore.runtime.device import Device
from floodcore.types import Array

type TensorFunction = Callable[..., Any]

NVIDIA_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg")  # Linux, and WSL
JAX_BATCH_SIZES = (128, 4_096, 65_536)


def has_nvidia_driver() -> bool:
    if sys.platform == "win32":
        return bool(ctypes.util.find_library("nvcuda"))
    return any(Path(path).exists() for path in NVIDIA_DEVICE_FILES)


class KerasBackend:
    """A library that Keras computes with. `name` is both its module name and its value of KERAS_BACKEND."""

    name: ClassVar[str]

    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.name) is not None

    def has_gpu_support(self) -> bool:
        """Return whether this computer has the driver and libraries for `find_gpu` to succeed."""
        raise NotImplementedError

    def find_gpu(self) -> Device | None:
        """Import and initialise the library, and return its first GPU."""
        raise NotImplementedError

    def build_abstractly[T](self, build: Callable[[], T]) -> T:
        """Return `build()`, for a caller that never reads the initial values of the variables that it creates."""
        return build()

    def compile_function(
        self, forward: TensorFunction, weights: Mapping[str, Any], input_specs: Sequence[Any]
    ) -> TensorFunction:
        """Return `forward(weights, *inputs)` as a function of NumPy `inputs` that match the Keras `input_specs`."""
        raise NotImplementedError


class TensorFlowBackend(KerasBackend):
    name = "tensorflow"

    def has_gpu_support(self) -> bool:
        if sys.platform != "linux" or not has_nvidia_driver():
            return False
        # TensorFlow is built for CUDA 12, and cannot use the CUDA 13 wheels that JAX and PyTorch install.
        return any(metadata.distributions(name="nvidia-cudnn-cu12")) or bool(ctypes.util.find_library("cudnn"))

    def find_gpu(self) -> Device | None:
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        if not (gpus := tf.config.list_physical_devices("GPU")):
            return None
        gpu_name = tf.config.experimental.get_device_details(gpus[0]).get("device_name", "unnamed")
        return Device("gpu:0", f"GPU, {gpu_name}, TensorFlow")

    def compile_function(
        self, forward: TensorFunction, weights: Mapping[str, Any], input_specs: Sequence[Any]
    ) -> TensorFunction:
        import tensorflow as tf

        traced = tf.function(lambda *inputs: forward(weights, *inputs), autograph=False)
        graph = traced.get_concrete_function(*(tf.TensorSpec(spec.shape, spec.dtype) for spec in input_specs))
        return lambda *inputs: graph(*map(tf.constant, inputs))


class JaxBackend(KerasBackend):
    name = "jax"

    def has_gpu_support(self) -> bool:
        return has_nvidia_driver() and importlib.util.find_spec("jax_plugins") is not None

    def find_gpu(self) -> Device | None:
        import jax

        device = jax.devices()[0]
        return Device("gpu:0", f"GPU, {device.device_kind}, JAX") if device.platform == "gpu" else None

    def build_abstractly[T](self, build: Callable[[], T]) -> T:
        """Trace the initialisers: to run them, JAX would compile one kernel for each variable shape."""
        import jax

        results: list[T] = []
        jax.eval_shape(lambda: results.append(build()))
        return results[0]

    def compile_function(
        self, forward: TensorFunction, weights: Mapping[str, Any], input_specs: Sequence[Any]
    ) -> TensorFunction:
        import jax

        run = functools.partial(jax.jit(forward), weights)

        def run_padded(batch: Array) -> Array:
            """JAX compiles once for each input shape, so `batch` is padded to one of `JAX_BATCH_SIZES`."""
            padded_size = min((size for size in JAX_BATCH_SIZES if size >= len(batch)), default=len(batch))
            return np.asarray(run(np.resize(batch, (padded_size, *batch.shape[1:]))))[: len(batch)]

        has_variable_batch_size = input_specs[0].shape[0] is None
        return run_padded if has_variable_batch_size else run


class TorchBackend(KerasBackend):
    name = "torch"

    def has_gpu_support(self) -> bool:
        if sys.platform == "darwin":
            return platform.machine() == "arm64"
        spec = importlib.util.find_spec(self.name)
        is_cuda_build = bool(spec and spec.origin and any(Path(spec.origin).parent.glob("lib/*torch_cuda*")))
        return is_cuda_build and has_nvidia_driver()

    def find_gpu(self) -> Device | None:
        import torch

        if torch.cuda.is_available():
            return Device("gpu:0", f"GPU, {torch.cuda.get_device_name(0)}, PyTorch")
        return Device("mps", "GPU, Apple MPS, PyTorch") if torch.backends.mps.is_available() else None

    def compile_function(
        self, forward: TensorFunction, weights: Mapping[str, Any], input_specs: Sequence[Any]
    ) -> TensorFunction:
        """Run eagerly: `torch.compile` needs Triton and a C++ compiler, which Windows and macOS lack."""
        import torch
        from keras import ops

        def run(*inputs: Array) -> Any:
            with torch.no_grad():
                return forward(weights, *(ops.convert_to_tensor(torch.from_numpy(array)) for array in inputs))

        return run


BACKENDS = (TensorFlowBackend(), JaxBackend(), TorchBackend())  # in order of preference
