"""Turns pieces into batches of one or more tables, on several threads and in file order."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from tfwire._backend import NAME, primitives
from tfwire._containers.pieces import Block, Damage, Loss, Piece, Reporter
from tfwire._formats.steps import Step
from tfwire._formats.stepstats import unpack
from tfwire._formats.units import Batch, Selections

# A task's bytes are still in the cache when its columns are filled.
_TASK_BYTES = 512 << 10
_TASK_RECORDS = 8192
# Past this much waiting input, no more is read ahead than the threads need.
_AHEAD_BYTES = 32 << 20
# The rest of a huge step is left for the consumer to pull, which bounds memory.
_EAGER_BATCHES = 2
# One thread reads and checksums for all, and cannot feed more.
_MOST_THREADS = 8
_Task = list[Block] | Loss
_Result = list[Iterator[Batch] | Loss]


def default_threads() -> int:
    """One for the pure back end, which holds the GIL."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS) if NAME == "native" else 1


def _tasks(pieces: Iterable[Piece]) -> Iterator[_Task]:
    blocks: list[Block] = []
    size = records = 0
    try:
        for piece in pieces:
            follows = isinstance(piece, Block) and blocks and _continues(blocks[-1], piece)
            if blocks and not follows:
                yield blocks
                blocks, size, records = [], 0, 0
            if not isinstance(piece, Block):
                yield piece
                continue
            blocks.append(piece)
            size, records = size + len(piece.data), records + piece.records
            if size >= _TASK_BYTES or records >= _TASK_RECORDS:
                yield blocks
                blocks, size, records = [], 0, 0
    except Exception:
        # What came before an error is given before it.
        yield blocks
        raise
    yield blocks


def _continues(previous: Block, block: Block) -> bool:
    return previous.source == block.source and previous.record < block.record


def _batches(steps: list[Step], selections: Selections) -> Iterator[Iterator[Batch]]:
    for table, names in selections.items() if steps else ():
        batches = _named(table, primitives.Tabulator(table, names, steps[0].source, steps))
        yield chain(list(islice(batches, _EAGER_BATCHES)), batches)


def _named(table: str, batches: Iterator[Any]) -> Iterator[Batch]:
    return ((table, batch) for batch in batches)


def _run(task: _Task, selections: Selections) -> _Result:
    if not isinstance(task, list):
        return [task]
    results: _Result = []
    steps: list[Step] = []
    for unpacked in chain.from_iterable(map(unpack, task)):
        if isinstance(unpacked, Damage):
            results += [*_batches(steps, selections), unpacked]
            steps = []
        else:
            steps += unpacked.steps
    return [*results, *_batches(steps, selections)]


def _run_on_threads(
    tasks: Iterator[_Task], selections: Selections, threads: int
) -> Iterator[_Result]:
    """The threads last as long as this generator. A global pool would hang after a fork."""
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads, "tfwire")
    pending: deque[tuple[Future[_Result], int]] = deque()
    failure = None
    try:
        while True:
            try:
                task = next(tasks)
            except Exception as error:
                failure = None if isinstance(error, StopIteration) else error
                break
            size = sum(len(block.data) for block in task) if isinstance(task, list) else 0
            pending.append((pool.submit(_run, task, selections), size))
            is_heavy = sum(size for _, size in pending) > _AHEAD_BYTES
            while len(pending) > (threads - 1 if is_heavy else threads + 1):
                yield pending.popleft()[0].result()
        while pending:
            yield pending.popleft()[0].result()
    finally:
        # No wait: a consumer may drop the stream on any thread, or in a forked child.
        pool.shutdown(wait=False, cancel_futures=True)
    if failure:
        raise failure


def tabulate(
    pieces: Iterable[Piece], selections: Selections, reporter: Reporter, threads: int
) -> Iterator[Batch]:
    """The batches of each table are in file order, and each has rows of one source only."""
    tasks = _tasks(pieces)
    if threads > 1:
        results = _run_on_threads(tasks, selections, threads)
    else:
        results = (_run(task, selections) for task in tasks)
    for item in chain.from_iterable(results):
        if isinstance(item, Loss):
            reporter.report(item)
        else:
            yield from item
