"""A short seeded run of the fuzzers, and proof that their guards catch what they are for."""

import re
import signal
import sys

import pytest

from support import PROJECT, finish, start_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and mprotect")


def fuzz(folder, target, runs, fault=""):
    code = (
        f"import sys\nsys.path.insert(0, {str(PROJECT)!r})\n{fault}\nfrom fuzz.__main__ import main\nsys.exit(main())"
    )
    return finish(start_python(code, target, "--runs", runs, "--out", folder, "--scratch", folder))


def test_mutated_files_give_data_or_a_documented_error(tmp_path):
    status, output, errors = fuzz(tmp_path, "all", 30)
    assert status == 0, output + errors
    read = list(map(int, re.findall(r"30 inputs in .* s, (\d+) of them read", output)))
    assert len(read) == output.count(" inputs in ") >= 25
    assert min(read) > 0


def test_an_address_beyond_its_buffer_is_caught(tmp_path):
    fault = """
from imfeed.data.sources import stored
plain = stored.address_of
stored.address_of = lambda array: plain(array) + 1"""
    status, _, errors = fuzz(tmp_path, "idx", 1, fault)
    assert status == 1
    assert "lies outside its buffer" in errors


def test_a_kernel_that_reads_one_byte_too_far_is_caught(tmp_path):
    fault = """
from imfeed.formats.tfrecord import record_index
plain = record_index.are_valid
record_index.are_valid = lambda data, offsets, lengths: plain(data, offsets, lengths + 1)"""
    status, _, errors = fuzz(tmp_path, "tfrecord", 1, fault)
    assert status == -signal.SIGSEGV
    assert "are_valid" in errors
