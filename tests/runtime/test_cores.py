import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import imfeed
from imfeed.runtime import cores

from support import numbered, write

V1 = "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/"


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/a:b", {"pod/a:b/cpu.max": "800000 100000", "pod/cpu.max": "100000 50000"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        (V1, {"cpu/docker/abc/cpu.cfs_quota_us": "400000", "cpu/docker/abc/cpu.cfs_period_us": "100000"}, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("0::/", {"cpu.max": "5 0"}, None),
        ("", {}, None),
    ],
)
def test_the_quota_is_read_from_control_groups_of_both_versions(tmp_path, groups, files, expected):
    if groups:
        write(tmp_path / "proc/self/cgroup", groups.encode())
    for name, text in files.items():
        write(tmp_path / "sys/fs/cgroup" / name, f"{text}\n".encode())
    assert cores.quota_cores(tmp_path) == expected


@pytest.fixture
def machine(monkeypatch):
    def make(affinity=24, quota=None, gpus=0, torch_ranks=None, **variables):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(affinity), raising=False)
        monkeypatch.setattr(cores, "quota_cores", lambda: quota)
        monkeypatch.setattr(cores, "torch_ranks", lambda: torch_ranks)
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=SimpleNamespace(device_count=lambda: gpus)))
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return make


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ({}, 24),
        ({"quota": 6}, 6),
        ({"quota": 60}, 24),
        ({"quota": 8, "LOCAL_WORLD_SIZE": 4, "WORLD_SIZE": 16}, 2),
        ({"affinity": 2, "LOCAL_WORLD_SIZE": 4}, 1),
        # Slurm: unbound tasks, bound tasks, a batch script without srun, and torchrun under srun.
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),3", "SLURM_NODEID": 1}, 6),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),3", "SLURM_NODEID": 2}, 8),
        ({"affinity": 6, "SLURM_STEP_TASKS_PER_NODE": "4", "SLURM_CPUS_ON_NODE": 24}, 6),
        ({"SLURM_STEP_TASKS_PER_NODE": "4", "SLURM_CPUS_PER_TASK": 5}, 5),
        ({"SLURM_TASKS_PER_NODE": "4"}, 24),
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x2)", "SLURM_CPUS_PER_TASK": 24, "LOCAL_WORLD_SIZE": 8}, 3),
        # Lightning's launcher: one node, the first of two, the second of two.
        ({"WORLD_SIZE": 3, "NODE_RANK": 0, "LOCAL_RANK": 1}, 8),
        ({"WORLD_SIZE": 8, "NODE_RANK": 0, "LOCAL_RANK": 1, "gpus": 4}, 6),
        ({"WORLD_SIZE": 4, "NODE_RANK": 1, "LOCAL_RANK": 1, "gpus": 4, "torch_ranks": (3, 4)}, 12),
        ({"torch_ranks": (1, 2)}, 12),
    ],
)
def test_a_rank_takes_its_share_of_the_cores(machine, setting, expected):
    machine(**setting)
    assert cores.own_cores() == expected


def test_a_loader_leaves_one_of_its_cores_to_the_caller(machine):
    loader = imfeed.Loader(numbered(8))
    machine(quota=12, LOCAL_WORLD_SIZE=4)
    assert "2 working ahead" in loader.explain()


def test_an_absurd_number_of_threads_is_cut_down():
    loader = imfeed.Loader(imfeed.from_arrays(np.zeros((3, 2, 2), np.uint8), [4, 5, 6]), 3, threads=2**31 - 1)
    assert "1024" in loader.explain()
    assert next(iter(loader)).label.tolist() == [4, 5, 6]
