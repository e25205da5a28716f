import itertools
import sys
import threading

import pytest
import torch

from capsnet_monai.kernels.cpu import threads as sharing
from capsnet_monai.kernels.cpu.threads import run_at_once


@pytest.fixture(params=["OpenMP", "Python"], autouse=True)
def three_threads(request, threads, monkeypatch):
    threads(3)
    if request.param == "Python":
        monkeypatch.setattr(sharing, "_OPENMP_PARALLEL", None)


def test_parts_run_at_once_and_their_results_keep_their_order():
    meeting = threading.Barrier(3, timeout=30)
    assert run_at_once(lambda part: (meeting.wait(), 2 * part)[1], range(6)) == [0, 2, 4, 6, 8, 10]


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_an_error_in_any_thread_reaches_the_caller(error):
    meeting, caller = threading.Barrier(3, timeout=30), threading.current_thread()

    def fail_elsewhere(_):
        meeting.wait()
        if threading.current_thread() is not caller:
            raise error

    with pytest.raises(error):
        run_at_once(fail_elsewhere, range(3))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_before_the_callers_first_part_is_not_lost(monkeypatch):
    caller, calls = threading.current_thread(), itertools.count()

    def interrupt_the_callers_task():
        if threading.current_thread() is caller and next(calls):
            raise KeyboardInterrupt
        return False

    monkeypatch.setattr(sharing, "_flushes_denormals", interrupt_the_callers_task)
    with pytest.raises(KeyboardInterrupt):
        run_at_once(abs, range(3))


def test_each_thread_flushes_denormal_numbers_while_the_caller_does():
    meeting = threading.Barrier(3, timeout=30)
    for flush in False, True, False:
        is_supported = torch.set_flush_denormal(flush)
        halves = run_at_once(lambda _: (meeting.wait(), bool(sys.float_info.min / 2))[1], range(3))
        torch.set_flush_denormal(False)
        assert halves == [not (flush and is_supported)] * 3
