"""Real processes under torchrun, on gloo over loopback. The checks are in `programs/with_torch.py`."""

import functools
import json
from pathlib import Path

import pytest

from launching import PROGRAMS, needs, torchrun


@functools.cache
def folder_of(world_size):
    needs("lightning", "accelerate")
    if world_size == 2:
        _, _, errors = torchrun(2, PROGRAMS / "with_torch.py")
        assert "SIGKILL" in errors, errors
    else:
        status, _, errors = torchrun(world_size, PROGRAMS / "with_torch.py", folder_of(2) / "states.json")
        assert status == 0, errors
    return Path.cwd()


@pytest.mark.parametrize(
    ("world_size", "check"),
    [
        (2, "ddp_reaches_the_weights_of_one_rank"),
        (2, "evaluation_counts_and_scores_as_on_one_rank"),
        (2, "lightning_fits_validates_and_resumes"),
        (2, "accelerate_trains_gathers_and_resumes"),
        (3, "evaluation_counts_and_scores_as_on_one_rank"),
        (3, "a_killed_run_goes_on_with_the_batches_it_would_have_had"),
    ],
)
def test_under_torchrun(world_size, check):
    for rank in range(world_size):
        failure = json.loads((folder_of(world_size) / f"{world_size}-{rank}.json").read_text())[check]
        assert failure is None, failure
