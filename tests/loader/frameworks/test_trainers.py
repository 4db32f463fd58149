"""The Hugging Face Trainer and Accelerate, in processes of their own. The checks are in `programs/with_trainers.py`."""

import json
from pathlib import Path

import pytest

from launching import PROGRAMS, needs, start_program, torchrun
from support import finish


@pytest.mark.parametrize("processes", [1, 2])
def test_trainers(processes):
    needs("transformers", "accelerate")
    program = PROGRAMS / "with_trainers.py"
    status, _, errors = torchrun(2, program) if processes > 1 else finish(start_program(program.name), timeout=300)
    for rank in range(processes):
        assert Path(f"{rank}.json").exists(), errors
        outcomes = json.loads(Path(f"{rank}.json").read_text())
        assert not (failures := "\n".join(filter(None, outcomes.values()))), failures
    assert status == 0, errors
