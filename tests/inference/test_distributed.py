import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

import floodcore
from floodcore.io.cluster import map_on_cluster
from tests.inference.test_batch import write_batch_list
from tests.support import servers
from tests.support.requirements import require_module
from tests.support.scenes import read_first_band, read_flood_classes, simulate_flood_scene, write_pair


@pytest.fixture(scope="module")
def cluster():
    """The address of a local Dask scheduler, and the processes of its two workers."""
    distributed = require_module("distributed")
    port, dask_command = servers.find_free_port(), [sys.executable, "-m", "dask"]
    address = f"tcp://127.0.0.1:{port}"
    flags = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler_command = [*dask_command, "scheduler", "--port", port, *flags]
    worker_command = [*dask_command, "worker", address, "--nthreads", 1, "--no-nanny", *flags]
    with ExitStack() as stack:
        stack.enter_context(servers.run_process(scheduler_command, port, stderr=subprocess.DEVNULL))
        workers = [
            stack.enter_context(servers.run_process(worker_command, stderr=subprocess.DEVNULL)) for _ in range(2)
        ]
        with distributed.Client(address) as client:
            client.wait_for_workers(2)
        yield address, workers


def test_batch_on_cluster_matches_local_result(cluster, pair, result, tmp_path):
    outcomes = floodcore.batch(write_batch_list(pair, tmp_path), tmp_path / "out", scheduler=cluster[0])
    assert [outcome.status for outcome in outcomes] == ["mapped", "failed", "mapped"]
    assert np.array_equal(
        read_flood_classes(floodcore.open_result(tmp_path / "out" / "one")), read_flood_classes(result)
    )


def test_detect_on_cluster_survives_killed_worker(cluster, tmp_path):
    address, workers = cluster
    paths = write_pair(tmp_path / "scenes", simulate_flood_scene(768, 1024))

    def kill_worker(fraction_done, stage):
        if fraction_done > 0.3 and workers[0].poll() is None:
            workers[0].kill()

    actual = floodcore.detect(**paths, out=tmp_path / "cluster", window=128, scheduler=address, progress=kill_worker)
    assert workers[0].poll() is not None
    expected = floodcore.detect(**paths, out=tmp_path / "local", window=128)
    assert np.array_equal(
        read_first_band(actual.folder / "probability.tif"), read_first_band(expected.folder / "probability.tif")
    )
    assert actual.metrics == expected.metrics


def test_map_on_cluster_raises_after_last_worker_stops(monkeypatch):
    distributed = require_module("distributed")
    monkeypatch.setattr("floodcore.io.cluster.WORKER_TIMEOUT_S", 1)
    monkeypatch.setattr("floodcore.io.cluster.POLL_INTERVAL_S", 0.1)
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as local_cluster:

        def stop_worker_first():
            local_cluster.sync(local_cluster.workers[0].close)
            yield -1

        with pytest.raises(floodcore.InputError) as error_info:
            list(map_on_cluster(local_cluster.scheduler_address, abs, stop_worker_first()))
    assert error_info.value.code == "workers_lost"
