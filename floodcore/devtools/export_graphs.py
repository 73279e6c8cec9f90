"""Export the Keras networks as OpenVINO graphs: `python -m floodcore.devtools.export_graphs`."""

import tempfile
import zipfile
from pathlib import Path
from typing import Any

from floodcore.models.architectures import ARCHITECTURES, CONTEXT_NETWORK, FIRST_STAGE_ARCHITECTURE, Architecture
from floodcore.runtime import keras_runtime, openvino
from floodcore.utils import filesystem


def export_graph(architecture: Architecture, output_path: Path) -> None:
    """Write the graph of `architecture` to `output_path`. Each weight is a graph input named by its Keras path."""
    if keras_runtime.import_keras().config.backend() != "tensorflow":
        raise SystemExit("The graphs are exported from TensorFlow: set KERAS_BACKEND=tensorflow.")
    import tensorflow as tf

    from floodcore.models import checkpoints
    from floodcore.models.networks import optimized

    network = architecture.build_network()
    forward, input_specs = optimized.build_inference_function(architecture, network)
    variables = checkpoints.get_variables(network)
    names = [*(f"{openvino.INPUT_NAME}{index or ''}" for index in range(len(input_specs))), *variables]
    specs = [
        tf.TensorSpec(argument.shape, argument.dtype, f"argument{index}")
        for index, argument in enumerate([*input_specs, *variables.values()])
    ]

    def call_with_weights(*arguments: Any) -> Any:
        inputs, values = arguments[: len(input_specs)], arguments[len(input_specs) :]
        return forward(dict(zip(variables, values, strict=True)), *inputs)

    traced = tf.function(call_with_weights, autograph=False)
    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory)
        (work_directory / "graph.pb").write_bytes(
            traced.get_concrete_function(*specs).graph.as_graph_def().SerializeToString()
        )
        graph = openvino.get_core().read_model(work_directory / "graph.pb")
        for parameter in graph.get_parameters():
            parameter.set_friendly_name(
                names[int(parameter.get_friendly_name().removeprefix("argument").partition(":")[0])]
            )
        openvino.import_openvino().save_model(graph, work_directory / "graph.xml", compress_to_fp16=False)
        with filesystem.atomic_file(output_path) as path, zipfile.ZipFile(path, "w") as archive:
            for name in ("graph.xml", "graph.bin"):
                archive.writestr(zipfile.ZipInfo(name), (work_directory / name).read_bytes(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    for exported_architecture in (*ARCHITECTURES.values(), CONTEXT_NETWORK, FIRST_STAGE_ARCHITECTURE):
        if exported_architecture.input_types:
            export_graph(exported_architecture, openvino.get_graph_path(exported_architecture.name))
