"""JAX, TensorFlow and Keras, each in a process of its own. The checks are in `programs`."""

import functools
import json
import socket
from pathlib import Path

import pytest

from launching import needs, start_program
from support import finish

SHARED = [
    "batches_equal_numpys",
    "nothing_is_copied",
    "keras_fits_on_the_loaders_epochs",
    "keras_counts_each_sample_once",
    "keras_takes_buckets_or_refuses_them",
]


@functools.cache
def outcomes(framework):
    needs(framework, "keras")
    program = start_program(f"with_{framework}.py", KERAS_BACKEND=framework, JAX_NUM_CPU_DEVICES="2")
    status, _, errors = finish(program, timeout=300)
    assert status == 0, errors
    return json.loads(Path(f"{framework}.json").read_text())


@pytest.mark.parametrize(
    "check", [*SHARED, "batches_go_to_a_device_or_a_sharding", "no_buffer_is_used_again_while_jax_reads_it"]
)
def test_jax(check):
    assert outcomes("jax")[check] is None, outcomes("jax")[check]


@pytest.mark.parametrize(
    "check",
    [
        *SHARED,
        "batches_go_to_a_device",
        "no_buffer_is_used_again_while_tensorflow_holds_it",
        "the_manual_reads_packed_records",
    ],
)
def test_tensorflow(check):
    assert outcomes("tensorflow")[check] is None, outcomes("tensorflow")[check]


def test_jax_processes_find_their_ranks_and_share_global_batches():
    needs("jax")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for status, _, errors in list(map(finish, [start_program("with_jax_processes.py", rank, port) for rank in (0, 1)])):
        assert status == 0, errors
