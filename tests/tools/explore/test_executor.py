import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from cnp import CnpError
from cnp.data.lazy import Lazy
from cnp.tools.explore import executor as executors
from cnp.tools.explore.executor import open_executor, run_jobs

ENDLESS = """
import signal, time
from cnp.tools.explore.executor import open_executor, run_jobs

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored

def job(_):
    print(flush=True)
    time.sleep(1000)

try:
    with open_executor() as executor:
        run_jobs(executor, job, range(1), "job")
except KeyboardInterrupt:
    raise SystemExit(130)
"""


@pytest.fixture(params=["local", "dask"])
def scheduler(request):
    return request.getfixturevalue("cluster") if request.param == "dask" else None


def test_outcomes_keep_their_order_and_a_failure_reaches_the_caller(scheduler):
    def job(number):
        if number < 0:
            raise CnpError("negative")
        time.sleep(0.1 / (number + 1))
        return number * number

    with open_executor(scheduler) as executor:
        assert run_jobs(executor, job, range(6), "job") == [0, 1, 4, 9, 16, 25]
        with pytest.raises(CnpError, match="negative"):
            run_jobs(executor, job, [1, -1], "job")


def test_a_killed_worker_is_reported():
    with pytest.raises(CnpError, match="worker process was killed"), open_executor() as executor:
        run_jobs(executor, os._exit, [1], "job")


def test_an_absent_scheduler_is_reported(monkeypatch):
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(CnpError, match="no Dask scheduler"):
            open_executor(f"tcp://127.0.0.1:{deaf.getsockname()[1]}").__enter__()


@pytest.mark.parametrize("address", ["", "nonsense://", "tcp://127.0.0.1"])
def test_a_malformed_address_is_refused_without_connecting(address, monkeypatch):
    monkeypatch.setattr("distributed.Client", None)
    with pytest.raises(CnpError, match="no Dask scheduler"):
        open_executor(address).__enter__()


def test_ctrl_c_ends_the_workers_quietly():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ENDLESS], start_new_session=True, **pipes) as process:
        process.stdout.readline()
        time.sleep(1)  # for the idle workers to start too
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60)[1] == b""  # the workers hold this pipe until they end
    assert process.returncode == 130
    assert children


def test_an_item_is_taken_only_when_a_worker_will_soon_be_free(tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "usable_cores", lambda: 1)

    def item(number):
        assert len(list(tmp_path.iterdir())) >= number - 1
        return tmp_path / str(number)

    with open_executor() as executor:
        assert len(run_jobs(executor, os.mkdir, Lazy(item, range(8)), "job")) == 8
