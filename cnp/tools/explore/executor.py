"""Runs independent jobs on all the local cores, or on an existing Dask cluster."""

import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import contextmanager
from typing import TypeVar

from loky import ProcessPoolExecutor

from cnp.microcode.errors import CnpError
from cnp.runtime.progress import usable_cores, with_progress

CONNECT_SECONDS = 10
# There is a worker for every core already.
SINGLE_THREADED = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@contextmanager
def open_executor(scheduler: str | None = None) -> Iterator[Executor]:
    """`scheduler` is a Dask cluster's address. Leaving, as by Ctrl-C, drops the jobs that are not done."""
    with _on_cluster(scheduler) if scheduler is not None else _on_local_cores() as executor:
        yield executor


def run_jobs(
    executor: Executor, job: Callable[[Item], Outcome], items: Iterable[Item], unit: str
) -> list[Outcome]:
    """`job(item)` for each item, in their order, with a progress bar. The first failure is raised at once.

    The job and the items are pickled, and a worker may be on another computer: pass data, not paths.
    """
    futures = [executor.submit(job, item) for item in items]
    for future in with_progress(as_completed(futures), len(futures), unit):
        future.result()
    return [future.result() for future in futures]


@contextmanager
def _on_local_cores() -> Iterator[Executor]:
    # Unlike the standard pool, loky's can kill its workers, and does not run the user's script again.
    pool = ProcessPoolExecutor(usable_cores(), initializer=_leave_interrupts_to_parent, env=SINGLE_THREADED)
    try:
        yield pool
    except BrokenExecutor as error:
        raise CnpError(
            "a worker process was killed, perhaps for lack of memory; try a smaller job"
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _on_cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import get_address_host_port
    except ImportError as error:
        raise CnpError("a cluster needs Dask; in cnp's folder, run pip install '.[dask]'") from error
    try:
        get_address_host_port(address)  # a Client with a malformed address would hang on its way out
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CnpError(
            f"no Dask scheduler answers at {address!r}; give the address that `dask scheduler` prints"
        ) from error
    with client:
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise CnpError("a job killed its Dask workers; check their memory limit and logs") from error
