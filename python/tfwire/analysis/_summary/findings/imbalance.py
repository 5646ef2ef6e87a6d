"""The finding about a worker that holds up its peers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from operator import add

from tfwire._display import duration
from tfwire._schema.rows import LEAST_PART, OP, Role
from tfwire._structs import NamedTuple
from tfwire.analysis._model.account import Account
from tfwire.analysis._model.causes import Cause
from tfwire.analysis._model.numbers import median
from tfwire.analysis._summary.findings.places import place
from tfwire.analysis._summary.findings.sample import Sample
from tfwire.analysis._summary.findings.shares import COMMON, DOUBTFUL
from tfwire.analysis._summary.findings.wording import Draft, quoted

# A worker holds up the rest if it takes this many times as long, in this share of the steps.
_SLOWER, _MOST_STEPS = 1.25, 0.75
# CPUs are shared, so in fewer steps it takes a node to blame, or a large share of the step.
_FEWEST_STEPS = 8
_OWN_WORK = (Role.COMPUTE, Role.INPUT, Role.CPU_OP)


class _Worker(NamedTuple):
    """A chip, with its file where the workers wrote one each, and otherwise 0."""

    file: int
    chip: int


class _Lag(NamedTuple):
    excess_ns: float
    usual_ns: float
    slow: _Worker
    peers: list[_Worker]


class _Workers:
    """Each worker's time in each turn of the loop."""

    def __init__(self, account: Account, sample: Sample) -> None:
        self._account, self._sample, steps = account, sample, sample.model.steps
        apart = steps.concurrent_sources(sample.at)
        self.files = {at: steps.source[at] * (steps.source[at] in apart) for at in sample.at}
        self.query = sample.query(*_OWN_WORK)._replace(steps=self.files, tracks=sample.chip_of)
        kinds = sample.model.store.totals(self.query._replace(labels="kind"))
        found = list(zip(map(_Worker, kinds.step, kinds.track), kinds.label, strict=True))
        self.on_cpu = {worker for worker, kind in found if kind == OP}
        self.groups: dict[str, list[_Worker]] = defaultdict(list)
        for worker in sorted({worker for worker, _ in found}, key=self.name):
            self.groups[sample.model.legend.peer_group(sample.chips[worker.chip])].append(worker)
        self.work: dict[_Worker, dict[int, int]] = defaultdict(dict)
        self._gaps: dict[_Worker, dict[int, int]] = defaultdict(dict)
        if any(len(members) > 1 for members in self.groups.values()):
            self._measure(bool(apart))

    def name(self, worker: _Worker) -> str:
        chip = self._sample.chips[worker.chip]
        return self._sample.model.steps.qualified(chip, worker.file) if worker.file else chip

    def _measure(self, has_files: bool) -> None:
        account, sample, store = self._account, self._sample, self._sample.model.store
        # A host that is late holds up the others as a slow device does.
        whys = {"code", "compile", "between"}
        if not store.totals(sample.query(Role.INPUT)).rows:
            whys.add("input")
        late = (blame for blame in account.costs if blame.why in whys)
        gaps = account.by_step(blame for blame in late if has_files and not blame.is_after)
        busy = store.totals(self.query._replace(steps={at: at for at in sample.at}), "busy")
        numbers, worker_of = sample.model.steps.number, cache(_Worker)
        for at, chip, time in zip(busy.step, busy.track, busy.time, strict=True):
            worker, turn = worker_of(self.files[at], chip), numbers[at] if has_files else at
            own = self.work[worker]
            own[turn], self._gaps[worker][turn] = own.get(turn, 0) + time, gaps[account.places[at]]

    def lag(self, members: list[_Worker]) -> _Lag | None:
        """A chip with little of the busiest one's work has another job, or none."""
        totals = {each: sum(self.work[each].values()) for each in members}
        least = 0 if members[0] in self.on_cpu else LEAST_PART * max(totals.values())
        members = [each for each in members if totals[each] >= least]
        works = [self.work[each] for each in members]
        turns = list(works[0])
        for work in works:
            turns = list(filter(work.get, turns))
        if len(members) < 2 or not turns:
            return None
        times = {
            each: list(map(add, map(work.__getitem__, turns), map(self._gaps[each].get, turns)))
            for each, work in zip(members, works, strict=True)
        }
        slow = max(members, key=lambda each: sum(times[each]))
        own = times.pop(slow)
        pairs = list(zip(own, map(median, zip(*times.values(), strict=True)), strict=True))
        if sum(time > _SLOWER * usual for time, usual in pairs) < _MOST_STEPS * len(turns):
            return None
        excess = median(time - usual for time, usual in pairs)
        return _Lag(excess, median(usual for _, usual in pairs), slow, list(times))


def imbalance(
    account: Account, sample: Sample, causes: Sequence[Cause]
) -> tuple[list[Draft], Cause | None]:
    """Peers are the devices of one type and job. The one of `causes` that explains it comes too."""
    workers = _Workers(account, sample)
    lag = max(filter(None, map(workers.lag, workers.groups.values())), default=None)
    if not lag or lag.excess_ns < COMMON * account.step_ns:
        return [], None
    device, turns = workers.name(lag.slow), len({t for own in workers.work.values() for t in own})
    where = (
        f"is spent waiting for {quoted(device)}, which takes "
        f"{duration(lag.usual_ns + lag.excess_ns)} to the others' {duration(lag.usual_ns)}"
    )
    for cause in causes if lag.slow.file else ():
        spent = zip(account.at, account.by_step(cause.profile.costs), strict=True)
        own = [time for at, time in spent if workers.files.get(at) == lag.slow.file]
        if median(own) >= lag.excess_ns / 2 and (found := place(cause.profile)):
            where += f", because it spends {duration(median(own))} in {found.words}"
            return [Draft("imbalance", device, lag.excess_ns, where, "host", found.name)], cause
    weights = dict.fromkeys(lag.peers, -1 / len(lag.peers)) | {lag.slow: 1}
    extra, times, shared = defaultdict[int, float](float), defaultdict[int, float](float), set()
    totals = sample.model.store.totals(workers.query._replace(labels="label"))
    for file, chip, id, _, time in zip(*totals, strict=True):
        weight = weights.get(_Worker(file, chip), 0)
        extra[id] += time * weight / turns
        times[id] += time
        shared |= {id} if weight < 0 else set()
    node = sample.heaviest(extra)
    if sum(node.values()) >= lag.excess_ns / 2:
        title = sample.title({id: times[id] for id in node})
        name, detail = (device, title.name) if shared & node.keys() else (title.name, device)
        where += f", because of {title.words}"
        return [Draft("imbalance", name, lag.excess_ns, where, "imbalance", detail)], None
    is_noise = lag.slow in workers.on_cpu and turns < _FEWEST_STEPS
    if is_noise and lag.excess_ns < DOUBTFUL * account.step_ns:
        return [], None
    return [Draft("imbalance", device, lag.excess_ns, where, "imbalance")], None
