"""The findings about what the devices do in a usual step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from tfwire._display import duration
from tfwire._formats import naming
from tfwire.analysis._arrays import Array, ById, Columns, Spans, np, run_starts, take
from tfwire.analysis._findings import roles as r
from tfwire.analysis._findings.account import Account
from tfwire.analysis._findings.wording import Draft, quoted
from tfwire.analysis._frames import OP
from tfwire.analysis._series import Steps
from tfwire.analysis._workers import concurrent_sources, qualified

# The share of the mean step from which each is reported.
_EXCHANGE, _HOT, _IMBALANCE = 0.15, 0.2, 0.15
# A hot op has this share of all ops' time, and this many times that of the next.
_DOMINANT, _DOMINANT_DENSE_MATH = (0.25, 2), (0.5, 3)
_FEWEST_OPS, _MOST_INSTRUCTIONS = 3, 4
# A worker holds up the rest if it takes this many times as long, in this share of the steps.
_SLOWER, _MOST_STEPS = 1.25, 0.75
# CPUs are shared, so in fewer steps it takes a node to blame, or this share of the step.
_FEWEST_STEPS, _PLAIN_IMBALANCE = 8, 0.4
# A chip with less than this share of the busiest one's work has another job, or none.
_LEAST_PART = 0.05
_OWN_WORK = (r.COMPUTE, r.INPUT, r.CPU_OP)
_OWN_GAPS = (r.INPUT, r.ANNOTATION, r.AWAITED, r.PYTHON, r.COMPILE, r.MARKER, r.BETWEEN)


def _heaviest(keys: Array, times: Array) -> int:
    return int(np.bincount(keys, times + 1).argmax())


class WorkRules:
    """`rows` are those of some of the account's steps, none of them a straggler."""

    def __init__(self, account: Account, steps: Steps, rows: Columns) -> None:
        self._account, self._steps, self._names, self._rows = account, steps, steps.names, rows
        self._at = rows["at"][run_starts(rows["at"])].astype(np.int64)
        names = self._names
        self._chip = ById(lambda id: names.intern([naming.chip(names[id] or "")])[0])

    def sizes(self) -> tuple[float, float]:
        """How many ops a chip runs in a step, and their median time."""
        rows = take(self._rows, self._rows["role"] == r.COMPUTE)
        if not len(rows["at"]):
            return 0, 0
        chips = np.count_nonzero(np.bincount(self._chip(rows["device"])))
        return len(rows["at"]) / len(self._at) / chips, float(np.median(rows["self_ns"]))

    def _source(self, rows: Columns) -> str | None:
        """The line that most of these rows' time comes from."""
        rows = take(rows, rows["source_file"] != 0)
        if not len(rows["at"]):
            return None
        keys = rows["source_file"].astype(np.int64) << 32 | np.maximum(rows["source_line"], 0)
        places, inverse = np.unique(keys, return_inverse=True)
        file, line = divmod(int(places[_heaviest(inverse, rows["self_ns"])]), 1 << 32)
        return f"{self._names[file]}:{line}" if line else self._names[file]

    def _title(self, rows: Columns) -> tuple[str, str | None, str]:
        """The name of an op's rows, its source line, and both in words."""
        name = naming.short(self._names[int(rows["name"][0])] or "")
        source = self._source(rows)
        return name, source, quoted(name) + (f" ({naming.short_path(source)})" if source else "")

    def exchanges(self, waiting_ns: float) -> Iterator[Draft]:
        """`waiting_ns` is already told of: a collective lasts until the slowest worker joins."""
        for kind, role, plural in (
            ("collective", r.COLLECTIVE, "collectives"),
            ("copy", r.COPY, "copies"),
        ):
            time = self._account.mean(kind) - (waiting_ns if role == r.COLLECTIVE else 0)
            rows = take(self._rows, self._rows["role"] == role)
            if time >= _EXCHANGE * self._account.step_ns and len(rows["at"]):
                own = rows["name"] == _heaviest(rows["name"], rows["self_ns"])
                name, source, words = self._title(take(rows, own))
                where = f"is spent in {plural} that no compute hides, most of all {words}"
                yield Draft(
                    "copy" if role == r.COPY else "collective", name, time, where, kind, source
                )

    def hot_op(self) -> Iterator[Draft]:
        rows, names = take(self._rows, self._rows["role"] == r.COMPUTE), self._names
        dense = ById(lambda id: naming.is_dense_math(names[id]))
        is_dense, inverse = dense(rows["op"]) | dense(rows["category"]) > 0, rows["name"]
        if rows["hlo_op"].any():
            # Without scopes, all of a model's products share one name, and so do its sums.
            keys = rows["name"].astype(np.int64) << 32 | rows["hlo_op"]
            counts = np.bincount(np.unique(keys) >> 32)[rows["name"]]
            is_one = (counts <= _MOST_INSTRUCTIONS) | (rows["category"] == rows["op"]) & (
                rows["op"] != 0
            )
            keys -= rows["hlo_op"] * (is_one & ~is_dense)
            inverse = np.unique(keys, return_inverse=True)[1]
        times = np.bincount(inverse, rows["self_ns"])
        if np.count_nonzero(times) < _FEWEST_OPS:
            return
        second, first = np.sort(times)[-2:]
        is_own = inverse == times.argmax()
        share, lead = _DOMINANT_DENSE_MATH if is_dense[is_own].all() else _DOMINANT
        if first < share * times.sum() or first < lead * second:
            return
        chips = self._chip(rows["device"]) * (rows["kind"] != OP)
        count = np.count_nonzero(np.bincount(chips)) * len(self._at)
        rows = take(rows, is_own)
        groups = np.unique(rows["at"].astype(np.int64) << 32 | chips[is_own], return_inverse=True)[
            1
        ]
        spans = Spans(groups, rows["start_ns"], rows["start_ns"] + rows["duration_ns"]).merged()
        time = min((spans.ends - spans.starts).sum() / count, self._account.mean("compute"))
        if time >= _HOT * self._account.step_ns:
            name, source, words = self._title(rows)
            is_run = rows["self_ns"] >= rows["self_ns"].mean() / 10
            runs = np.bincount(rows["hlo_op"][is_run]).max() / (groups.max() + 1)
            where = f"is spent in one op, {words}"
            where += f", which runs {runs:,.0f} times a step" if runs >= 2 else ""
            is_python = naming.is_python_op(names[int(rows["op"][0])])
            yield Draft("hot_op", name, time, where, "python op" if is_python else "hot op", source)

    def _workers(self, rows: Columns) -> tuple[Array, list[tuple[int, int]]]:
        """Each row's worker, and each worker's file, where they wrote one each, and chip."""
        steps = self._steps
        columns = (column[self._at].tolist() for column in (steps.start, steps.wall, steps.source))
        apart = list(concurrent_sources(zip(*columns, strict=True)))
        sources = steps.source[rows["at"]]
        keys = (sources * np.isin(sources, apart)) << 32 | self._chip(rows["device"])
        distinct, workers = np.unique(keys, return_inverse=True)
        return workers, [divmod(key, 1 << 32) for key in distinct.tolist()]

    def imbalance(self) -> Iterator[Draft]:
        rows = take(self._rows, np.isin(self._rows["role"], _OWN_WORK))
        workers, titles = self._workers(rows)
        groups = defaultdict(list)
        for worker, (_, chip) in enumerate(titles):
            groups[naming.peer_group(self._names[chip])].append(worker)
        if len(groups) == len(titles):
            return
        numbers = self._steps.number[rows["at"]] if any(file for file, _ in titles) else rows["at"]
        distinct, places = np.unique(numbers, return_inverse=True)
        cells, size = places * len(titles) + workers, len(distinct) * len(titles)
        spans = Spans(cells, rows["start_ns"], rows["start_ns"] + rows["duration_ns"])
        work = spans.merged().totals(size).reshape(-1, len(titles))
        # A host that is late holds up the others as a slow device does.
        account, gaps = self._account, np.zeros(size)
        is_gap = account.has_role(*_OWN_GAPS) & (account.entries["is_after"] == 0)
        is_gap &= ~account.has_role(r.INPUT) | (not (rows["role"] == r.INPUT).any())
        gaps[cells] = account.by_step(is_gap)[np.searchsorted(account.steps["at"], rows["at"])]
        times = work + gaps.reshape(work.shape) * any(file for file, _ in titles)
        on_cpu = set(np.unique(workers[rows["kind"] == OP]).tolist())
        found = []
        for members in groups.values():
            totals = work[:, members].sum(axis=0)
            least = 0 if members[0] in on_cpu else _LEAST_PART * totals.max()
            members = [each for each, total in zip(members, totals, strict=True) if total >= least]
            own = times[:, members][(work[:, members] > 0).all(axis=1)]
            if len(members) > 1 and len(own):
                slow = int(own.sum(axis=0).argmax())
                usual = np.median(np.delete(own, slow, axis=1), axis=1)
                if (own[:, slow] > _SLOWER * usual).mean() >= _MOST_STEPS:
                    excess = float(np.median(own[:, slow] - usual))
                    found.append((excess, float(np.median(usual)), members.pop(slow), members))
        if not found or max(found)[0] < _IMBALANCE * account.step_ns:
            return
        excess, usual_ns, slow, peers = max(found)
        file, chip = titles[slow]
        device = qualified(self._names[chip], self._names[file]) if file else self._names[chip]
        weights = np.where(workers == slow, 1.0, np.isin(workers, peers) / -len(peers))
        extra = np.bincount(rows["name"], rows["self_ns"] * weights) / len(distinct)
        where = (
            f"is spent waiting for {quoted(device)}, which takes {duration(usual_ns + excess)} "
            f"to the others' {duration(usual_ns)}"
        )
        if extra.max() < excess / 2:
            is_noise = slow in on_cpu and len(distinct) < _FEWEST_STEPS
            if not is_noise or excess >= _PLAIN_IMBALANCE * account.step_ns:
                yield Draft("imbalance", device, excess, where, "imbalance")
            return
        is_node = rows["name"] == extra.argmax()
        node, _, words = self._title(take(rows, is_node))
        name, detail = (device, node) if (weights[is_node] < 0).any() else (node, device)
        yield Draft("imbalance", name, excess, f"{where}, because of {words}", "imbalance", detail)
