"""Runs independent jobs on all the local cores, or on an existing Dask cluster."""

import signal
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from loky import ProcessPoolExecutor

from cnp.data.progress import with_progress
from cnp.microcode.errors import CnpError
from cnp.runtime.cores import usable_cores

CONNECT_SECONDS = 10
MOST_ON_A_CLUSTER = 256  # jobs that are sent and not finished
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
    executor: Executor, job: Callable[[Item], Outcome], items: Collection[Item], unit: str
) -> list[Outcome]:
    """`job(item)` for each item, in their order, with a progress bar. The first failure is raised at once.

    The job and the items are pickled, and a worker may be on another computer: pass data, not paths.
    An item is taken only when a worker will soon be free, so a lazy sequence is never all in memory.
    """
    outcomes = dict(with_progress(_as_finished(executor, job, items), len(items), unit))
    return [outcomes[index] for index in range(len(items))]


def _as_finished(
    executor: Executor, job: Callable[[Item], Outcome], items: Iterable[Item]
) -> Iterator[tuple[int, Outcome]]:
    most = 2 * usable_cores() if isinstance(executor, ProcessPoolExecutor) else MOST_ON_A_CLUSTER
    waiting = enumerate(items)
    sent: dict[Future[Outcome], int] = {}
    while True:
        sent |= {executor.submit(job, item): index for index, item in islice(waiting, most - len(sent))}
        if not sent:
            return
        for future in wait(sent, return_when=FIRST_COMPLETED).done:
            yield sent.pop(future), future.result()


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
