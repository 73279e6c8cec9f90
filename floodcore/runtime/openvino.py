"""The CPU backend: OpenVINO, running graphs exported from the Keras networks.

Graphs contain no weights and are loaded only from this package. A model's files supply only arrays.
"""

import functools
import sys
import threading
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from floodcore.models.checkpoints import Weights
from floodcore.types import Array
from floodcore.utils.paths import get_bundled_path

CONVERTER_MODULE = "openvino.tools.ovc"
INPUT_NAME = "input"
type InputShapes = tuple[tuple[int, ...], ...]


@functools.cache
def import_openvino() -> Any:
    """Import OpenVINO without its model converter, which sends telemetry on import."""
    is_blocked = CONVERTER_MODULE not in sys.modules
    sys.modules.setdefault(CONVERTER_MODULE, None)  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if is_blocked:
            del sys.modules[CONVERTER_MODULE]
    return openvino


@functools.cache
def get_core() -> Any:
    return import_openvino().Core()


def get_graph_path(name: str) -> Path:
    return get_bundled_path("weights") / "graphs" / f"{name}.zip"


def _load_graph(name: str, weights: Weights) -> Any:
    with zipfile.ZipFile(get_graph_path(name)) as archive:
        graph = get_core().read_model(archive.read("graph.xml"), archive.read("graph.bin"))
    for parameter in graph.get_parameters():
        if not (path := parameter.get_friendly_name()).startswith(INPUT_NAME):
            parameter.output(0).replace(import_openvino().op.Constant(weights[path]).output(0))
            graph.remove_parameter(parameter)
    return graph


def compile_graph(
    name: str, weights: Weights, stream_count: int, thread_count: int, fixed_shapes: InputShapes = ()
) -> Callable[..., Array]:
    """Return an inference function for the graph `name`, which `stream_count` threads may call concurrently.

    Its output buffer is valid until the same thread calls it again. With `fixed_shapes`, it accepts only inputs of
    those shapes, and is about a fifth quicker.
    """
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # the default is bfloat16 or float16 on some CPUs
        "NUM_STREAMS": stream_count,
        "INFERENCE_NUM_THREADS": thread_count,
        "ENABLE_CPU_PINNING": False,
    }
    graph = _load_graph(name, weights)
    if fixed_shapes:
        graph.reshape({index: list(shape) for index, shape in enumerate(fixed_shapes)})
    network = get_core().compile_model(graph, "CPU", settings)
    thread_state = threading.local()

    def run_inference(*inputs: Array) -> Array:
        if not hasattr(thread_state, "request"):
            thread_state.request = network.create_infer_request()
        outputs: Array = thread_state.request.infer(list(inputs), share_inputs=True, share_outputs=True)[0]
        return outputs

    return run_inference
