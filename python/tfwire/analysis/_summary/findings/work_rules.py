"""The findings about what the devices do in a usual step."""

from __future__ import annotations

import heapq
import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress

from tfwire._engine.recording import Label, Legend
from tfwire._schema.rows import OP, Quantile, Role
from tfwire.analysis._model.account import Account
from tfwire.analysis._model.causes import Profile
from tfwire.analysis._model.facts import makers_of, stated
from tfwire.analysis._model.hardware import wastes
from tfwire.analysis._model.model import Model
from tfwire.analysis._model.numbers import largest, summed
from tfwire.analysis._results import FindingKind
from tfwire.analysis._summary.findings.evaluations import Evaluation
from tfwire.analysis._summary.findings.gap_rules import Sizes
from tfwire.analysis._summary.findings.layers import heavy_layer
from tfwire.analysis._summary.findings.places import place
from tfwire.analysis._summary.findings.sample import Sample
from tfwire.analysis._summary.findings.shares import COMMON, DOUBTFUL, VAGUE, WORK
from tfwire.analysis._summary.findings.wording import EAGER_OPS, Draft, quoted

# A hot op has this share of all ops' time, and this many times that of the next.
_DOMINANT, _DOMINANT_DENSE_MATH = (1 / 3, 2), (0.5, 3)
# The compiled program would show what is wrong with a product. A sound one, such as a language
# model's last, often has over half.
_SOUND_PRODUCT = 0.8
_FEWEST_OPS, _MOST_INSTRUCTIONS, _FEWEST_TURNS = 3, 4, 10
# A function of up to this many instructions, over all its shapes, is one eager op.
_MOST_EAGER_OPS = 8
_EXCHANGES: tuple[tuple[Role, FindingKind, str, str], ...] = (
    (
        Role.COLLECTIVE,
        "collective",
        "collective",
        "in collectives that no compute hides, most of all",
    ),
    (Role.COPY, "copy", "copy", "in copies that no compute hides, most of all"),
    (Role.INFEED, "input", "input op", "waiting for input, in the device's"),
)


def sizes(sample: Sample) -> Sizes:
    """Of the ops of a usual step."""
    store, query, legend = sample.model.store, sample.query(Role.COMPUTE), sample.model.legend
    if not (chips := store.totals(query._replace(tracks=sample.chip_of)).rows):
        return Sizes()
    (spreads,) = store.spreads(query, [Quantile(1, 2)], "each")
    runs, least = sample.totals(Role.COMPUTE), _FEWEST_TURNS * len(sample.at) * len(chips)
    repeated = {id: rows for id, rows in zip(runs.label, runs.rows, strict=True) if rows >= least}
    loops = summed((legend.loop(legend[id].name) for id in repeated), repeated.values())
    loops.pop(None, None)
    loop = largest(loops) if sum(loops.values()) * 2 > sum(chips) else None
    return Sizes(sum(chips) / len(sample.at) / len(chips), spreads.quantiles[0][0], loop)


def exchanges(account: Account, sample: Sample, waiting_ns: float) -> Iterator[Draft]:
    """`waiting_ns` is already told of: a collective lasts until the slowest worker joins."""
    ledger = account.ledger
    for (role, kind, advice, what), time in zip(
        _EXCHANGES,
        (
            account.mean(ledger.collective) - waiting_ns,
            *map(account.mean, (ledger.copy, ledger.infeed)),
        ),
        strict=True,
    ):
        if time >= COMMON * account.step_ns and (times := sample.times(role)):
            op = sample.title(sample.heaviest(times))
            yield Draft(kind, op.name, time, f"is spent {what} {op.words}", advice, op.source)


def _slow_kinds(sample: Sample) -> dict[int, int]:
    """The time of each label whose op is slow by its nature. A factorization takes several such."""
    legend, times = sample.model.legend, sample.compute
    firsts, places, (sums,) = legend.classes(times, ["op"], times.values())
    least = sum(sums) / 100
    slow = {at for at, id in enumerate(firsts) if sums[at] > least and legend[id].is_slow}
    return dict(compress(times.items(), map(slow.__contains__, places))) if slow else {}


def _dominant(sample: Sample) -> dict[int, int]:
    """The time of each label of the op that dwarfs the others, if one does."""
    legend, found = sample.model.legend, sample.compute
    _, places, (by_name,) = legend.classes(found, ["name"], found.values())
    # An op with less than this can be neither the first, nor too near it.
    least = (whole := sum(by_name)) * _DOMINANT[0] / _DOMINANT_DENSE_MATH[1]
    if max(by_name, default=0) <= _DOMINANT[0] * whole:
        return {}
    labels = [legend[id] for id, at in zip(found, places, strict=True) if by_name[at] >= least]
    # Without scopes, all of a model's products share one name, and so do its sums.
    counts = Counter(name for name, _ in {(label.name, label.hlo_op) for label in labels})

    makers = makers_of(sample.model.steps, sample.at)

    def key(own: Label) -> tuple[str, str | None]:
        is_one = counts[own.name] <= _MOST_INSTRUCTIONS or (own.op and own.op == own.category)
        if own.is_dense_math:
            return own.name, own.hlo_op
        return own.name, None if is_one else makers.get(own.hlo_op or "", own.hlo_op)

    keys = list(map(key, labels))
    sums = summed(keys, (found[label.id] for label in labels))
    if sum(map(bool, sums.values())) + sum(0 < time < least for time in by_name) < _FEWEST_OPS:
        return {}
    first, second = heapq.nlargest(2, [0, 0, *sums.values()])
    own = list(compress(labels, map(largest(sums).__eq__, keys))) if sums else []
    share, lead = _DOMINANT
    if all(each.is_dense_math for each in own):
        share, lead = _DOMINANT_DENSE_MATH
        share = _SOUND_PRODUCT if all(each.hlo_op for each in own) else share
    return {each.id: found[each.id] for each in own if first >= max(share * whole, lead * second)}


def _eager_ops(sample: Sample) -> dict[int, int]:
    """The time of each label that has no function, or one that is hardly more than one op."""
    legend, times = sample.model.legend, sample.compute
    sizes, kernels = Counter(legend.sorts[id].module for id in times), legend.columns["node_name"]
    small = {module for module, size in sizes.items() if module and size <= _MOST_EAGER_OPS}
    return {
        id: time
        for id, time in times.items()
        if legend.sorts[id].module in small or kernels[id] == legend.eager_kernel
    }


def _functions(sample: Sample, labels: Iterable[int]) -> set[str | None]:
    """What the calls that launch some eager ops are named."""
    return {own.module or own.op for own in map(sample.model.legend.__getitem__, labels)}


def _launches(account: Account, functions: set[str | None]) -> Profile:
    return Profile({own: cost for own, cost in account.costs.items() if own.name in functions})


def _hot_op(
    account: Account, sample: Sample, times: dict[int, int], least: float
) -> Iterator[Draft]:
    """Of some labels, from a share of the step. All of the CPU's ops count as those of one chip."""
    if not times:
        return
    legend, store, query = sample.model.legend, sample.model.store, sample.query(Role.COMPUTE)
    found = store.totals(query._replace(labels="kind", tracks=sample.chip_of))
    chips = {
        -1 if kind == OP else chip for chip, kind in zip(found.track, found.label, strict=True)
    }
    busy: list[int] = []
    for is_op in (True, False):
        keys = array("i", [-1]) * len(legend)
        for id in times:
            keys[id] = 0 if (legend.sorts[id].kind == OP) == is_op else -1
        own = sample.query(Role.COMPUTE, apart=True)._replace(labels=keys)
        busy += store.totals(own._replace(tracks=None if is_op else sample.chip_of), "busy").time
    time = min(sum(busy) / len(chips) / len(sample.at), account.mean(account.ledger.compute))
    if time < least * account.step_ns:
        return
    query = query._replace(labels=sample.only(times))
    shortest = math.ceil(sum(times.values()) / sum(store.totals(query).rows) / 10)
    found = store.totals(query._replace(least_ns=shortest))
    runs = max(summed((legend[id].hlo_op for id in found.label), found.rows).values()) / len(busy)
    op = sample.title(heaviest := sample.heaviest(times))
    where = f"is spent in one op, {op.words}"
    where += ", and its like" * (len(heaviest) < len(times))
    where += f", which runs {runs:,.0f} times a step" if runs >= 2 else ""
    if chore := legend.chore(legend[min(heaviest)].op):
        where += f". It {chore}"
    is_python = any(legend[id].calls_python for id in times)
    advice, caller = "python op" if is_python else "hot op", None
    if _eager_ops(sample).keys() >= times.keys():
        caller = _launches(account, _functions(sample, times)).own(lambda frame: frame.file)
    yield Draft("hot_op", op.name, time, where, advice, op.source, caller)


def _repeated(account: Account, sample: Sample) -> Iterator[Draft]:
    """Every device of a data-parallel run repeats the optimizer's update, so that is not enough."""
    for name, share in stated(sample.model.steps, account.at, "repeated").items():
        if (time := share * account.mean(account.ledger.compute)) >= DOUBTFUL * account.step_ns:
            where = f"is spent on work in {quoted(name)} that every device repeats, "
            yield Draft("hot_op", name, time, f"{where}since its inputs are replicated", "repeated")


def op_by_op(model: Model, account: Account) -> Iterator[Draft]:
    """Eager work whose ops are long enough to hide their launches."""
    if (calls := account.mean(account.ledger.calls)) < _FEWEST_OPS:
        return
    # It may lie in the slow steps alone.
    sample = Sample(model, account.at)
    eager, whole = _eager_ops(sample), sum(sample.compute.values()) or 1
    time = sum(eager.values()) / whole * account.mean(account.ledger.compute)
    if time < COMMON * account.step_ns or len(functions := _functions(sample, eager)) < _FEWEST_OPS:
        return
    # The host may run ahead of these ops, and then the few gaps say little about where it was.
    launches = _launches(account, functions)
    found = place(launches, True) if launches.cost >= time / 20 else None
    op = sample.title(sample.heaviest(eager))
    where = f"is spent in the ops of eager, op-by-op work, of {calls:,.0f} calls a step"
    where += (f", in {found.words}" if found else "") + f". The heaviest is {op.words}"
    name, caller = found.name if found else EAGER_OPS, launches.own(lambda frame: frame.file)
    yield Draft("hot_op", name, time, where, "eager", op.source, caller)


def _explained(account: Account, sample: Sample, found: list[Draft]) -> list[Draft]:
    """The HLO may tell why an op or a layer is slow, or show a waste that does not stand out."""
    compute = account.mean(account.ledger.compute)
    for own in wastes(sample.model.steps, account.at):
        for draft in found:
            is_within = f"{Legend.path(own.name)}/".startswith(f"{Legend.path(draft.name)}/")
            if is_within or (own.source and own.source == draft.detail):
                return [draft._replace(where=f"{draft.where}. {own.why}", advice=own.advice)]
        if not found and (time := own.share * compute) >= VAGUE * account.step_ns:
            return [
                Draft("hot_op", own.name, time, f"is spent on {own.what}", own.advice, own.source)
            ]
    return found


def waste(
    account: Account, sample: Sample, evaluations: list[Evaluation], knows_uneven: bool
) -> list[Draft]:
    """The most general thing that can be said against compiled work, beside what is known."""
    if found := [*_repeated(account, sample)]:
        return found
    found = [*_hot_op(account, sample, _dominant(sample), WORK)]
    found = found or [*_hot_op(account, sample, _slow_kinds(sample), COMMON)]
    time = sum(op.time_ns for op in found)
    # An evaluation runs the model's own ops, so it explains a hot one that is not far larger.
    for each in evaluations:
        if each.time_ns > time / _DOMINANT[1]:
            return [each.draft]
    layers = [] if knows_uneven else heavy_layer(account, sample)
    found = [each for each in layers if each.time_ns > time * _DOMINANT[1]] or found
    return _explained(account, sample, found)
