"""Work on other threads, whose results come in order.

Threads last as long as the generator that owns them, since a global pool would hang after a fork.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from tfwire._errors import Error

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Past this much waiting input, no more is read ahead than the threads need.
_AHEAD_BYTES = 32 << 20
# A thread ends after so long with no work, so that a stream left open cannot keep Python alive.
_IDLE_SECONDS = 0.05


def cores() -> int:
    """How many this process may use."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return count or 1


class Later(Generic[_Result]):
    """A result that another thread gives. `concurrent.futures` takes 6 ms to import."""

    def __init__(self) -> None:
        self.is_done, self._lock = False, threading.Lock()
        self._lock.acquire()
        self._error: BaseException | None = None

    def settle(self, job: Callable[..., _Result], *arguments: object) -> None:
        """With what a job gives or raises. An interrupt does not wait for its turn."""
        try:
            self._value = job(*arguments)
        except BaseException as error:
            self._error = error
            if isinstance(error, KeyboardInterrupt):
                raise
        finally:
            self.is_done = True
            self._lock.release()

    def result(self) -> _Result:
        """Waits for it."""
        with self._lock:
            if self._error:
                raise self._error
            return self._value


def begun(job: Callable[[], _Result], threads: int) -> Later[_Result]:
    """Runs a job on a thread of its own or, with one thread, now."""
    later = Later[_Result]()
    if threads > 1:
        threading.Thread(target=later.settle, args=[job]).start()
    else:
        later.settle(job)
    return later


@contextmanager
def meanwhile(job: Callable[[], _Result], threads: int = 2) -> Iterator[Later[_Result]]:
    """Runs a job beside a block or, with one thread, after it."""
    later = Later[_Result]()
    if threads > 1:
        (thread := threading.Thread(target=later.settle, args=[job])).start()
    try:
        yield later
    finally:
        if threads > 1:
            thread.join()
    if threads <= 1:
        later.settle(job)
    later.result()


def side_by_side(first: Callable[[], _Result], *others: Callable[[], _Result]) -> list[_Result]:
    """The first runs on this thread, and each other on one of its own. All have ended on return."""
    with ExitStack() as stack:
        found = [stack.enter_context(meanwhile(job)) for job in others]
        own = first()
    return [own, *(each.result() for each in found)]


def both(
    first: Callable[[], _Item], second: Callable[[], _Result], threads: int
) -> tuple[_Item, _Result]:
    """Side by side, if there may be two threads."""
    with meanwhile(second, threads) as other:
        one = first()
    return one, other.result()


def _refuse_a_fork(process: int) -> None:
    if os.getpid() != process:
        raise Error("this stream was begun before a fork: begin it again in this process")


def in_order(
    work: Callable[[_Item], _Result],
    items: Iterable[_Item],
    threads: int,
    size_of: Callable[[_Item], int] = lambda item: 0,
    ahead: int = 2,
) -> Generator[_Result, None, None]:
    """As `map`, but items are begun in order on some threads, up to `ahead` more than there are.

    The caller's thread is one of them, and works whenever the next result is not ready. A pool
    would wake it for each result. An error of `items` is raised after the results before it.
    """
    process, helpers = os.getpid(), list[threading.Thread]()
    tasks = SimpleQueue[Callable[[], None] | None]()
    pending: deque[tuple[Later[_Result], int]] = deque()
    waiting_bytes, failure, rest = 0, None, chain(items)

    def serve() -> None:
        with suppress(Empty):
            while task := tasks.get(timeout=_IDLE_SECONDS):
                task()
                del task

    def results(most: int, fewest: int) -> Generator[_Result, None, None]:
        nonlocal waiting_bytes
        while len(pending) > (fewest if waiting_bytes > _AHEAD_BYTES else most):
            with suppress(Empty):
                while not pending[0][0].is_done and (task := tasks.get_nowait()):
                    task()
                    del task
            waiting_bytes -= pending[0][1]
            yield pending.popleft()[0].result()
            _refuse_a_fork(process)

    try:
        while True:
            try:
                item = next(rest)
            except Exception as error:
                failure = None if isinstance(error, StopIteration) else error
                break
            pending.append((Later(), size_of(item)))
            tasks.put(partial(pending[-1][0].settle, work, item))
            waiting_bytes += pending[-1][1]
            del item
            helpers = [each for each in helpers if each.is_alive()]
            if len(helpers) < min(threads - 1, len(pending)):
                helpers.append(threading.Thread(target=serve, name="tfwire"))
                helpers[-1].start()
            yield from results(threads - 1 + ahead, threads - 1)
        yield from results(0, 0)
    finally:
        # No wait: a consumer may drop the stream on any thread.
        with suppress(Empty):
            while True:
                tasks.get_nowait()
        for _ in helpers:
            tasks.put(None)
    if failure:
        raise failure


def prefetched(chunks: Iterator[bytes], ahead: int) -> Iterator[bytes]:
    """The same, up to an empty one. A thread of its own makes them, and keeps some ahead."""
    from concurrent.futures import ThreadPoolExecutor

    pool, process = ThreadPoolExecutor(1, "tfwire"), os.getpid()
    pending = deque(pool.submit(next, chunks, b"") for _ in range(ahead + 1))
    try:
        while chunk := pending.popleft().result():
            pending.append(pool.submit(next, chunks, b""))
            yield chunk
            _refuse_a_fork(process)
    finally:
        # A child has none of the threads.
        if os.getpid() == process:
            pool.shutdown(wait=False, cancel_futures=True)
