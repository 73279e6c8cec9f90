"""Compare a GPU's maps with the CPU's, and time them. Run as `python -m benchmarks.gpu DIRECTORY [MODEL...]`.

KERAS_BACKEND selects the backend. DIRECTORY keeps the simulated scenes and the CPU's maps for later runs.
"""

import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

import floodcore
from benchmarks import scenes
from benchmarks.speed import MEDIUM, format_flood_iou, print_row
from floodcore.models.registry import FloodModel
from floodcore.results.classes import has_probability
from floodcore.runtime import selection

COMPARISON_SIZE = (512, 512)
TIMED_RUN_COUNT = 3


def get_cpu_result(directory: Path, model: FloodModel) -> floodcore.Result:
    """Return the CPU's exact map of the comparison scenes, reusing one that was made with the same weights."""
    output_directory = directory / "cpu" / model.name
    with suppress(floodcore.InputError):
        result = floodcore.open_result(output_directory)
        if result.record.model.weights_sha256 == model.compute_checksum(result.record.inputs.bands):
            return result
    pre, post = scenes.prepare_pair(directory, *COMPARISON_SIZE)
    return floodcore.detect(pre, post, output_directory, model, exact=True, device="cpu")


def compute_max_difference(first: floodcore.Result, second: floodcore.Result) -> int:
    """Return the largest difference in flood probability, in percentage points."""
    first_values, second_values = (
        result.read_pixel_values(result.grid.window).astype(int) for result in (first, second)
    )
    return int(
        np.abs(first_values - second_values)[has_probability(first_values) & has_probability(second_values)].max()
    )


def measure_model(directory: Path, model: FloodModel) -> None:
    def detect_on_gpu(size: tuple[int, int], exact: bool = False) -> floodcore.Result:
        pre, post = scenes.prepare_pair(directory, *size)
        return floodcore.detect(pre, post, directory / "gpu", model, exact=exact, device="gpu")

    first_record, *later_records = (detect_on_gpu(MEDIUM).record for _ in range(TIMED_RUN_COUNT))
    cpu_result = get_cpu_result(directory, model)
    print_row(
        model.name,
        first_record.precision,
        first_record.seconds,
        min(record.seconds for record in later_records),
        format_flood_iou(cpu_result, detect_on_gpu(COMPARISON_SIZE)),
        compute_max_difference(cpu_result, detect_on_gpu(COMPARISON_SIZE, exact=True)),
    )


def main(directory: Path, model_names: list[str]) -> None:
    print(selection.select_device("gpu").description)
    print_row(
        "Model", "Precision", "First run, s", "Later runs, s", "Flood IoU", "Largest difference with --exact, points"
    )
    networks = [model for model in floodcore.list_models() if model.is_bundled and model.architecture.input_types]
    for model in map(floodcore.find_model, model_names) if model_names else networks:
        measure_model(directory, model)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
