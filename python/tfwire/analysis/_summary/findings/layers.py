"""The layer that takes the most of a step that is bound by compute."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Mapping

from tfwire.analysis._model.account import Account
from tfwire.analysis._model.numbers import largest, summed
from tfwire.analysis._summary.findings.sample import Sample
from tfwire.analysis._summary.findings.shares import DOUBTFUL, NAMED, VAGUE
from tfwire.analysis._summary.findings.wording import Draft, quoted

# The model branches where this many scopes have this share of the work each.
_FEWEST_LAYERS, _REAL_PART = 3, 0.02
# A layer is a finding with this share of the work, and this many times that of the next.
_HEAVY, _LEAD = 0.5, 5
# A label with less than one part in this many is passed over.
_MOST_LABELS = 2000
_Path = tuple[str, ...]


def _branches(times: Mapping[_Path, int]) -> dict[_Path, int]:
    """The time of each scope, at the depth where the model branches."""
    whole = sum(times.values())
    found: dict[_Path, int] = {(): whole}

    def count(scopes: dict[_Path, int]) -> int:
        return sum(time >= _REAL_PART * whole for time in scopes.values())

    while (is_trunk := count(found) < _FEWEST_LAYERS) or max(found.values()) >= _HEAVY * whole:
        size = len(stem := largest(found))
        inner = {path: t for path, t in times.items() if path[:size] == stem and path != stem}
        parts = summed((path[: size + 1] for path in inner), inner.values())
        is_scoped = sum(inner.values()) * (2 if stem else 10) > found[stem]
        if not is_scoped or not (is_trunk or count(parts) > 1):
            break
        del found[stem]
        found |= parts
    return {path: time for path, time in found.items() if path}


def _paths(sample: Sample) -> dict[int, _Path]:
    """The scopes around each op that matters."""
    times, legend = sample.compute, sample.model.legend
    least = sum(times.values()) / _MOST_LABELS
    paths = {id: legend[id].path for id, time in times.items() if time > least}
    # TensorFlow puts an op's gradients in a scope of that op's name.
    ops = set(paths.values())
    return {id: path[: -2 if path[:-1] in ops else -1] for id, path in paths.items()}


def _layers(sample: Sample, paths: dict[int, _Path]) -> dict[_Path, float]:
    """Each one's share of the work."""
    times, whole = sample.compute, sum(sample.compute.values())
    found = _branches(summed(paths.values(), map(times.__getitem__, paths)))
    return {path: time / whole for path, time in found.items()}


def _compute_ns(account: Account, sample: Sample) -> float:
    """0 unless it bounds the step."""
    is_bound = account.is_compute_bound and any(sample.compute.values())
    return account.mean(account.ledger.compute) if is_bound else 0


def heavy_layer(account: Account, sample: Sample) -> Iterator[Draft]:
    """One that dwarfs the others."""
    if not (compute := _compute_ns(account, sample)):
        return
    if len(layers := _layers(sample, paths := _paths(sample))) < _FEWEST_LAYERS:
        return
    layer, (first, second) = largest(layers), heapq.nlargest(2, layers.values())
    if first >= max(_HEAVY, _LEAD * second):
        within = {id: sample.compute[id] for id in paths if paths[id][: len(layer)] == layer}
        name, op = "/".join(layer), sample.title(sample.heaviest(within))
        where = f"is spent in one layer, {quoted(name)}, most of all in {op.words}"
        yield Draft("hot_op", name, compute * first, where, "layer", op.source)


def _awaiting(account: Account) -> str:
    time = sum(cause.profile.cost for cause in account.causes if cause.sort == "wait")
    if time < DOUBTFUL * account.step_ns:
        return ""
    text = f"For {time / account.step_ns:.0%} of the step, the host waits for work that it has "
    return text + "launched, and yet no op runs. The profile does not show what holds that work up."


def outlook(account: Account, sample: Sample) -> str:
    """The answer for a run that has no finding about its work."""
    if not (compute := _compute_ns(account, sample)):
        return _awaiting(account)
    text = f"The step is bound by compute ({compute / account.step_ns:.0%})."
    times, legend = sample.compute, sample.model.legend
    layers, whole = _layers(sample, paths := _paths(sample)), sum(times.values())
    # A lone scope is a layer if a real part of the work lies outside it.
    most = max(layers.values(), default=0)
    if most < NAMED or (len(layers) < 2 and not _HEAVY <= most <= 1 - NAMED):
        # Without scopes, a model's products share a name, and only their lines tell them apart.
        alike = sample.heaviest(times)
        line = sample.title(alike).source
        own = {id: time for id, time in alike.items() if legend[id].source == line}
        op, share = sample.title(own), sum(own.values()) / whole
        return f"{text} Its heaviest op is {op.words}, with {share:.0%} of the work."
    text += (
        f" Its heaviest layer is {quoted('/'.join(largest(layers)))}, with {most:.0%} of the work."
    )
    loose = [id for id in paths if not paths[id] and legend[id].op]
    if (share := sum(map(times.__getitem__, loose)) / whole) >= max(DOUBTFUL, most):
        kinds = summed((legend[id].op or "" for id in loose), map(times.__getitem__, loose))
        listed = ", ".join(
            map(quoted, heapq.nlargest(_FEWEST_LAYERS, sorted(kinds), kinds.__getitem__))
        )
        return f"{text} {share:.0%} is in ops with no scope, most of all {listed}."
    odd = [id for id in paths if legend[id].op and not legend[id].is_dense_math]
    kinds = summed((legend[id].op or "" for id in odd), map(times.__getitem__, odd))
    if kinds and (share := max(kinds.values()) / whole) >= VAGUE:
        text += f" The op {quoted(largest(kinds))} takes {share:.0%}, over all layers."
    return text
