"""Select a device, and compile a network for it: with OpenVINO for a CPU, and with Keras for a GPU."""

import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from floodcore.errors import InputError
from floodcore.models import DEFAULT_MODEL
from floodcore.models.architectures import Architecture
from floodcore.models.checkpoints import Weights, identify_network, read_weights
from floodcore.models.registry import find_model
from floodcore.runtime import keras_runtime, openvino
from floodcore.runtime.device import Device, get_cpu_device
from floodcore.sar.units import DUAL_POLARISATIONS
from floodcore.types import Array
from floodcore.utils.concurrency import get_cpu_count, get_thread_count

DEVICES = ("auto", "cpu", "gpu")
InferenceFunction = Callable[..., Array]
_load_lock = threading.RLock()


def select_device(choice: str = "auto") -> Device:
    """Resolve one of `DEVICES`. "auto" imports a Keras backend only if that backend has GPU support."""
    if choice not in DEVICES:
        raise InputError("no_such_device", f"device {choice}", names=", ".join(DEVICES))
    if choice == "cpu" or choice == "auto" and not _has_gpu_support():
        return get_cpu_device()
    gpu = keras_runtime.find_gpu()
    if not gpu and choice == "gpu":
        raise InputError("no_gpu", "device gpu")
    return gpu or get_cpu_device()


@functools.cache
def _has_gpu_support() -> bool:
    return keras_runtime.select_backend().has_gpu_support()


def compile_network(
    architecture: Architecture,
    weights: Weights,
    device: Device,
    use_half_precision: bool = False,
    fixed_shapes: openvino.InputShapes = (),
) -> InferenceFunction:
    """Return an inference function on NumPy arrays. Its output is valid until the same thread calls it again.

    `use_half_precision` selects mixed float16, and applies only to a GPU. `fixed_shapes` applies only to a CPU.
    """
    with _load_lock:
        if device.is_gpu:
            return keras_runtime.compile_with_keras(architecture, weights, device, use_half_precision)
        return openvino.compile_graph(architecture.name, weights, get_thread_count(), get_cpu_count(), fixed_shapes)


@functools.lru_cache(6)
def _compile_checkpoint_cached(
    architecture: Architecture, checkpoint: bytes, name: str, *settings: Any
) -> InferenceFunction:
    return compile_network(architecture, read_weights(architecture, checkpoint, name), *settings)


def compile_checkpoint(
    architecture: Architecture,
    checkpoint: bytes,
    name: str,
    device: Device,
    use_half_precision: bool = False,
    fixed_shapes: openvino.InputShapes = (),
) -> InferenceFunction:
    """Return the cached result of `compile_network` for the file content `checkpoint`."""
    with _load_lock:
        return _compile_checkpoint_cached(architecture, checkpoint, name, device, use_half_precision, fixed_shapes)


def warm_up_default_model(device: str = "auto") -> None:
    """Compile the default model for `device` ahead of its first use."""
    model = find_model(DEFAULT_MODEL)
    checkpoint = model.get_weights_path(DUAL_POLARISATIONS).read_bytes()
    compile_checkpoint(identify_network(model.architecture, checkpoint), checkpoint, model.name, select_device(device))


@contextmanager
def warm_up_in_background(device: str) -> Iterator[None]:
    """Compile the default model while the block runs. It maps most pairs, and cross-checks the others.

    Errors are ignored here, since they recur where the model is used.
    """
    with ThreadPoolExecutor(1) as executor:
        executor.submit(warm_up_default_model, device)
        yield
