"""Memoization on a result and its layers, so that a change of threshold reads no file again."""

import functools
import glob
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from floodcore.io import files
from floodcore.layers.config import IMPACT_LAYERS, Layers
from floodcore.results.result import Result
from floodcore.types import Paths
from floodcore.utils import hashing

CACHE_SIZE = 4


def _get_file_signatures(paths: Paths) -> tuple[tuple[Path, hashing.FileSignature | None], ...]:
    """Return the signature of each file in `paths`, and of the sidecars that share its stem."""
    related_paths = set()
    for file in files.collect_files(paths):
        related_paths.add(file.path)
        if file.is_explicit:
            related_paths.update(
                sibling_path
                for sibling_path in file.path.parent.glob(f"{glob.escape(file.stem)}.*")
                if sibling_path.is_file()
            )
    return tuple((path, hashing.get_file_signature(path)) for path in sorted(related_paths))


@dataclass(frozen=True)
class _CacheKey:
    """Keys are equal if their layers are equal and their files are unchanged."""

    layers: Layers
    file_signatures: tuple[object, ...]
    result: Result = field(compare=False)


def cache_by_inputs[T](function: Callable[[Result, Layers], T]) -> Callable[[Result, Layers], T]:
    """Return `function` with an LRU cache. It must not depend on the result's threshold, which is not in the key."""

    @functools.lru_cache(CACHE_SIZE)
    def compute_cached(cache_key: _CacheKey) -> T:
        return function(cache_key.result, cache_key.layers)

    @functools.wraps(function)
    def call_with_cache(result: Result, layers: Layers) -> T:
        hashable_layers = replace(
            layers,
            population_bands=tuple(layers.population_bands),
            facility_types=tuple(layers.facility_types),
            **{kind: tuple(files.to_path_list(getattr(layers, kind) or None)) for kind in IMPACT_LAYERS},  # type: ignore[arg-type]
        )
        result_paths = [result.folder / "probability.tif", result.folder / "flood.tif"]
        file_signatures = tuple(
            _get_file_signatures(paths) for paths in (result_paths, *layers.get_provided_paths().values())
        )
        return compute_cached(_CacheKey(hashable_layers, file_signatures, result))

    return call_with_cache
