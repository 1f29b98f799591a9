"""Where jobs run: in processes of this machine, or on a Dask cluster."""

import gc
import multiprocessing
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from multiprocessing.process import BaseProcess
from typing import Any

from octfluid.core.errors import OctfluidError
from octfluid.core.parallel import available_cores

CONNECT_SECONDS = 10
USUAL_IMPORTS = ("octfluid.cohort.publish", "octfluid.formats.nifti", "octfluid.methods.net")
_warm_lanes: dict[ProcessPoolExecutor, set[BaseProcess]] = {}


def warm_up() -> None:
    """Have a worker start and import now, for the next IsolatedExecutor to take over."""
    # Forking saves starting Python again, and is safe while there is only one thread.
    may_fork = sys.platform == "linux" and threading.active_count() == 1
    lane, others = _lane("fork" if may_fork else "spawn"), multiprocessing.active_children()
    lane.submit(_import_usual)
    _warm_lanes[lane] = set(multiprocessing.active_children()).difference(others)


class IsolatedExecutor(Executor):
    """A process for each worker, so that a crash fails only the job that caused it.

    In a ProcessPoolExecutor, one death fails every job that is waiting.
    """

    def __init__(self, workers: int) -> None:
        self._threads = ThreadPoolExecutor(workers)
        self._lanes: queue.LifoQueue[ProcessPoolExecutor] = queue.LifoQueue()
        self._others = set(multiprocessing.active_children())
        while _warm_lanes:
            lane, processes = _warm_lanes.popitem()
            self._lanes.put(lane)
            self._others -= processes

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._threads.submit(self._run, fn, *args, **kwargs)

    def _run(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            lane = self._lanes.get_nowait()
        except queue.Empty:
            lane = _lane()
        try:
            return lane.submit(fn, *args, **kwargs).result()
        except BrokenProcessPool:
            lane.shutdown()
            lane = _lane()
            raise
        finally:
            self._lanes.put(lane)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._threads.shutdown(wait=wait and not cancel_futures, cancel_futures=cancel_futures)
        # Results are written atomically, so a worker may be stopped at any point.
        for process in set(multiprocessing.active_children()) - self._others:
            process.kill()
        self._threads.shutdown()
        while not self._lanes.empty():
            self._lanes.get().shutdown()

    def __exit__(self, *error: Any) -> None:
        self.shutdown(cancel_futures=error[0] is not None)


def _lane(start: str = "spawn") -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context(start), _follow_parent)


def _import_usual() -> None:
    gc.disable()  # imports make no garbage, and collecting slows them
    for module in USUAL_IMPORTS:
        import_module(module)
    gc.freeze()
    gc.enable()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def executor_for(workers: int | None, scheduler: str | None) -> AbstractContextManager[Executor]:
    if scheduler:
        return _dask_executor(scheduler)
    return IsolatedExecutor(workers or available_cores())


@contextmanager
def _dask_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise OctfluidError('--scheduler needs Dask: pip install ".[dask]" in a clone') from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise OctfluidError(f"no Dask scheduler answers at {address}") from None
    with client:
        yield client.get_executor(pure=False)
