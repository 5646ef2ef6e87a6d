"""Work on other threads, whose results come in order.

Threads last as long as the generator that owns them, since a global pool would hang after a fork.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import TypeVar

from tfwire._errors import Error

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Past this much waiting input, no more is read ahead than the threads need.
_AHEAD_BYTES = 32 << 20


def cores() -> int:
    """How many this process may use."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return count or 1


@contextmanager
def meanwhile(job: Callable[[], _Result], threads: int = 2) -> Iterator[list[_Result]]:
    """Runs a job beside a block or, with one thread, after it. The list then has its result."""
    results: list[_Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(job())
        except BaseException as error:
            errors.append(error)

    if threads > 1:
        (thread := threading.Thread(target=run)).start()
    try:
        yield results
    finally:
        if threads > 1:
            thread.join()
    if errors:
        raise errors[0]
    if not results:
        results.append(job())


def side_by_side(first: Callable[[], _Result], *others: Callable[[], _Result]) -> list[_Result]:
    """The first runs on this thread, and each other on one of its own. All have ended on return."""
    with ExitStack() as stack:
        found = [stack.enter_context(meanwhile(job)) for job in others]
        own = first()
    return [own, *chain(*found)]


def both(
    first: Callable[[], _Item], second: Callable[[], _Result], threads: int
) -> tuple[_Item, _Result]:
    """Side by side, if there may be two threads."""
    with meanwhile(second, threads) as other:
        one = first()
    return one, other[0]


def in_order(
    work: Callable[[_Item], _Result],
    items: Iterable[_Item],
    threads: int,
    size_of: Callable[[_Item], int] = lambda item: 0,
    ahead: int = 2,
) -> Generator[_Result, None, None]:
    """As `map`, on a pool that begins each item in order, up to `ahead` more than it has threads.

    An error of `items` is raised after the results that came before it.
    """
    from concurrent.futures import Future, ThreadPoolExecutor

    pool, process = ThreadPoolExecutor(threads, "tfwire"), os.getpid()
    pending: deque[tuple[Future[_Result], int]] = deque()
    waiting_bytes, failure, rest = 0, None, chain(items)

    def results(most: int, fewest: int) -> Generator[_Result, None, None]:
        nonlocal waiting_bytes
        while len(pending) > (fewest if waiting_bytes > _AHEAD_BYTES else most):
            waiting_bytes -= pending[0][1]
            yield pending.popleft()[0].result()
            if os.getpid() != process:
                raise Error("this stream was begun before a fork: begin it again in this process")

    try:
        while True:
            try:
                item = next(rest)
            except Exception as error:
                failure = None if isinstance(error, StopIteration) else error
                break
            pending.append((pool.submit(work, item), size_of(item)))
            waiting_bytes += pending[-1][1]
            del item
            yield from results(threads - 1 + ahead, threads - 1)
        yield from results(0, 0)
    finally:
        # No wait: a consumer may drop the stream on any thread. A child has none of the threads.
        if os.getpid() == process:
            pool.shutdown(wait=False, cancel_futures=True)
    if failure:
        raise failure
