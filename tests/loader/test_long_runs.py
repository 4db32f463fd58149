import sys

import pytest

from trials import run_trial


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_thousand_epochs_and_abandoned_iterators_leave_threads_files_and_memory_flat():
    run_trial("a_thousand_passes")
