"""Read and write checkpoints: .npz files of named arrays, which load without executing any code."""

import contextlib
import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from floodcore.errors import InputError
from floodcore.models import DEFAULT_MODEL
from floodcore.models.architectures import CALIBRATED, CONTEXT_NETWORK, Architecture
from floodcore.sar.units import GRAYSCALE_BAND
from floodcore.types import Array
from floodcore.utils import filesystem
from floodcore.utils.paths import get_bundled_path

MAX_CHECKPOINT_BYTES = 2**26
CONTEXT_MEMBER = "context_tokens/kernel.npy"
Weights = dict[str, Array]


def _load_arrays(content: bytes) -> Weights:
    size_bytes = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
    if size_bytes > MAX_CHECKPOINT_BYTES:
        raise ValueError(f"checkpoint of {size_bytes} bytes exceeds the limit of {MAX_CHECKPOINT_BYTES}")
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        return {name: archive[name].astype("float32") for name in archive}


def identify_network(architecture: Architecture, content: bytes) -> Architecture:
    """Return the network that the checkpoint `content` of a model with `architecture` holds.

    The default architecture has two: checkpoints for 8-bit images, and all from 0.4.0 or earlier, have no context path.
    """
    with contextlib.suppress(zipfile.BadZipFile):  # `read_weights` reports the damage
        if architecture.name == DEFAULT_MODEL and CONTEXT_MEMBER in zipfile.ZipFile(io.BytesIO(content)).namelist():
            return CONTEXT_NETWORK
    return architecture


def _find_bundled_checkpoint(network: Architecture) -> Path:
    directory = get_bundled_path("weights")
    if network == CONTEXT_NETWORK:
        return directory / DEFAULT_MODEL / f"{CALIBRATED}.npz"
    return max(directory.glob(f"**/{network.name}/*.npz"), key=lambda path: path.stem == GRAYSCALE_BAND)


def read_weights(architecture: Architecture, content: bytes, model_name: str) -> Weights:
    """Parse the checkpoint `content`, and validate its names and shapes against the bundled weights.

    Arrays stored by position (card format 1) take the names of the bundled weights of `architecture`.
    """
    bundled_weights = _load_arrays(_find_bundled_checkpoint(identify_network(architecture, content)).read_bytes())
    try:
        arrays = _load_arrays(content)
        if "arr_0" in arrays:
            arrays = {
                name: arrays[f"arr_{index}"] for index, name in zip(range(len(arrays)), bundled_weights, strict=True)
            }
        has_expected_shapes = all(arrays[name].shape == array.shape for name, array in bundled_weights.items())
        if (
            not has_expected_shapes
            or len(arrays) > len(bundled_weights)
            or not all(np.isfinite(array).all() for array in arrays.values())
        ):
            raise ValueError(f"weights are not finite or do not match architecture {architecture.name!r}")
    except Exception as error:  # zipfile, zlib and NumPy raise unrelated exception types
        raise InputError("weights_damaged", model_name) from error
    return arrays


def get_variables(network: Any) -> dict[str, Any]:
    """Return the variables of the Keras `network` by path, such as "head/kernel"."""
    return {variable.path: variable for variable in network.weights}


def _to_half_precision(kernel: Array) -> Array:
    """Return `kernel` as float16 rounded to bfloat16's precision, which compresses better."""
    fraction, exponent = np.frexp(kernel)
    return np.asarray(np.ldexp(np.round(fraction * 256) / 256, exponent), "float16")


def write_weights(network: Any, path: Path) -> None:
    """Write `network` to `path` with float16 kernels, which changes probabilities by a few thousandths."""
    arrays = {name: variable.numpy() for name, variable in get_variables(network).items()}
    stored_arrays: dict[str, Any] = {
        name: _to_half_precision(array) if array.ndim > 1 else array for name, array in arrays.items()
    }
    with filesystem.atomic_file(path) as temporary_path:
        np.savez_compressed(temporary_path, **stored_arrays)
