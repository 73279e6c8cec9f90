import tracemalloc

import numpy as np

from floodcore.models.training_config import TrainingConfig
from floodcore.simulation.generator import simulate_pair
from floodcore.training import configs, loaders, sampling


def test_tile_loader_stores_repeated_example_once():
    example = simulate_pair(np.random.default_rng(0), 192)
    sampler = sampling.create_list_sampler([example], [], "")
    batches = loaders.create_tile_loader(sampler, TrainingConfig("small", 8, 1e-3)).iter_batches(0)
    tracemalloc.start()
    next(batches)
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated_bytes < 5 * sum(array.nbytes for array in loaders.build_tile_arrays(example))


def test_epoch_loader_yields_new_permutation_each_epoch():
    indexes = np.arange(150)
    batches = loaders.create_epoch_loader((indexes, indexes), (indexes, indexes), configs.PAPER_CONFIG).iter_batches(0)
    first_epoch, second_epoch = (np.concatenate([next(batches)[0] for _ in range(3)]) for _ in range(2))
    assert set(first_epoch) == set(second_epoch) == set(indexes)
    assert list(first_epoch) != list(second_epoch)
