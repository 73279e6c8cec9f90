"""Networks in Keras, on any backend: for inference on a GPU, and for training. Only this module sets KERAS_BACKEND."""

import functools
import gc
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from floodcore.errors import InputError
from floodcore.models.architectures import Architecture
from floodcore.models.checkpoints import Weights, get_variables, identify_network, read_weights
from floodcore.runtime.backends import BACKENDS, KerasBackend
from floodcore.runtime.device import Device
from floodcore.types import Array

ENVIRONMENT_DEFAULTS = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_CPU_ALLOCATOR_USE_BFC": "true",  # reuses memory, which avoids a page fault for every 4 kB
    # Allocate GPU memory on demand, because the app's worker processes share the GPU.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "PYTORCH_ENABLE_MPS_FALLBACK": "1",  # runs on the CPU any operator that Apple's GPUs lack
}
# Matches an exception's type name or message. JAX, MPS and cuBLAS have no exception type for a failed allocation.
OUT_OF_MEMORY_PATTERN = re.compile(r"resource_?exhausted|out ?of ?memory|can't allocate memory|alloc_failed", re.I)

_import_lock = threading.Lock()
_inference_lock = threading.Lock()  # one call at a time, so that each has all of the device's memory


@functools.cache
def select_backend() -> KerasBackend:
    """Return the backend of this process, without importing it.

    That is the backend of an already imported Keras, or else of KERAS_BACKEND, or else the first of `BACKENDS` with
    GPU support, or else the first that is installed.
    """
    keras = sys.modules.get("keras")
    requested_name = keras.config.backend() if keras else os.environ.get("KERAS_BACKEND")
    installed = [backend for backend in BACKENDS if backend.is_installed()]
    return max(installed, key=lambda backend: (backend.name == requested_name, backend.has_gpu_support()))


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Redirect file descriptor 2, to which TensorFlow writes start-up messages regardless of its log level."""
    sys.stderr.flush()
    stderr_descriptor = os.dup(2)
    with open(os.devnull, "w") as null_device:
        os.dup2(null_device.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr_descriptor, 2)
            os.close(stderr_descriptor)


@functools.cache
def find_gpu() -> Device | None:
    """Initialise the selected backend, and return its first GPU."""
    backend = select_backend()
    os.environ["KERAS_BACKEND"] = backend.name  # overrides the user's keras.json
    for name, value in ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    with _import_lock, _suppress_stderr():
        return backend.find_gpu()


def import_keras() -> Any:
    """Import Keras on the selected backend. Call it before importing any module that imports Keras."""
    find_gpu()
    import keras

    return keras


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(OUT_OF_MEMORY_PATTERN.search(f"{type(error).__name__}: {error}"))


@contextmanager
def train_on_device(device: Device) -> Iterator[None]:
    """Place this thread's Keras variables and operations on `device`, and report exhausted memory as InputError."""
    try:
        with import_keras().device(device.name):
            yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise InputError("training_out_of_memory", device.description) from error


def create_network(architecture: Architecture, seed: int) -> Any:
    """Return a Keras network with random weights. `seed` determines the weights and the dropout masks."""
    import_keras().utils.set_random_seed(seed)
    return architecture.build_network()


def load_network(architecture: Architecture, weights: bytes, name: str, seed: int = 0) -> Any:
    arrays = read_weights(architecture, weights, name)
    network = create_network(identify_network(architecture, weights), seed)
    for path, variable in get_variables(network).items():
        variable.assign(arrays[path])
    return network


def compile_with_keras(
    architecture: Architecture, weights: Weights, device: Device, use_half_precision: bool
) -> Callable[..., Array]:
    """Return a thread-safe function of NumPy arrays. It raises MemoryError if `device` runs out of memory."""
    keras = import_keras()
    from floodcore.models.networks import optimized

    backend = select_backend()
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_float16" if use_half_precision else "float32")
    try:
        with _inference_lock, keras.device(device.name):
            forward, input_specs = backend.build_abstractly(
                lambda: optimized.build_inference_function(architecture, architecture.build_network())
            )
            tensors = {path: keras.ops.convert_to_tensor(array) for path, array in weights.items()}
            compiled = backend.compile_function(forward, tensors, input_specs)
    finally:
        keras.config.set_dtype_policy(previous_policy)

    def run_inference(*inputs: Array) -> Array:
        with _inference_lock, keras.device(device.name):
            try:
                outputs: Array = keras.ops.convert_to_numpy(compiled(*inputs))
                return outputs
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
            # The error is not chained: its traceback would keep the failed call's tensors allocated during a retry.
            gc.collect()
            raise MemoryError(device.description)

    return run_inference
