"""Finds the loop in a program's calls: the function that drives it, and what one turn holds."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from tfwire._formats.xspace.calls import Call
from tfwire._patterns import lazily
from tfwire._structs import NamedTuple

# The share of the work that makes a function the main one, and that which it takes if it trains.
# Any other function with the smaller share gets a series of its own, unless it only sets up.
_MAIN_SHARE, _NOTABLE_SHARE = 0.1, 0.02
# What holds in this share of the turns is part of the cycle.
_MOST_TURNS = 0.75
# In a loop that runs op by op, at least this many functions agree on the length of a turn.
_EAGER_WITNESSES = 3
_TRAINS = lazily(
    r"(?i)train|grad(?!ients\))|backward|generator|discriminator|critic|(?<![a-z])[dg]_(?:step|loss)"
)
_UPDATES = lazily(r"(?i)apply|update|optim")
_NO_UPDATE = lazily(r"(?i)(?<![a-z])ema|metric|target|eval|valid|test|prefill|predict|cache")
# What JAX compiles by itself when a program runs op by op.
_PRIMITIVE = lazily(
    r"jit__?(?:matmul|dot(?:_general)?|einsum|tensordot|conv_general_dilated|add(?:_any)?"
    r"|sub(?:tract)?|mul(?:tiply)?|(?:true_)?div(?:ide)?|reduce_\w+|transpose|broadcast_in_dim"
    r"|convert_element_type|select_\w+|where|tanh|exp|log|r?sqrt|(?:integer_)?pow(?:er)?|gather"
    r"|scatter\S*|dynamic_\w*slice|concatenate|relu|gelu|mean|var|normal|uniform|threefry\w+"
    r"|stage|squeeze|reshape|slice|copy)"
)


class Cycle(NamedTuple):
    """The main function's calls in each turn, and the calls of other functions."""

    turns: list[list[Call]]
    # Those of each function that is part of every turn, and those that are series of their own.
    companions: list[list[Call]]
    asides: list[Call]


def weights(calls: Sequence[Call], work: int) -> dict[str, float]:
    """Each function's share, largest first. Where links are missing, the calls' own time counts."""
    is_linked = 0 < work <= 2 * sum(call.work for call in calls)
    times = Counter[str]()
    for call in calls:
        times[call.name] += call.work if is_linked else call.work or call.end - call.start
    whole = max(times.total(), work * is_linked, 1)
    return {name: time / whole for name, time in times.most_common()}


def _is_primitive(call: Call) -> bool:
    return call.sort == "eager" or bool(_PRIMITIVE.fullmatch(call.name))


def _trains(calls: list[Call]) -> bool:
    return any(call.is_backward for call in calls) or bool(_TRAINS.search(calls[0].name))


def _is_update(name: str) -> bool:
    return bool(_UPDATES.search(name)) and not _NO_UPDATE.search(name)


def _main(functions: dict[str, list[Call]], shares: dict[str, float]) -> str | None:
    """One that trains if there is any, and then the most called, as decoding is beside prefill."""
    repeated = [n for n in shares if len(functions[n]) > 1 and functions[n][0].sort != "graph"]
    training = [n for n in repeated if shares[n] >= _NOTABLE_SHARE and _trains(functions[n])]
    heavy = [name for name in repeated if shares[name] >= _MAIN_SHARE]
    compiled = [name for name in heavy if not _is_primitive(functions[name][0])]

    def per_call(name: str) -> float:
        return shares[name] / len(functions[name])

    # Many eager ops between its calls can leave a loop's function a small share.
    compiled = compiled or [
        name
        for name in repeated
        if heavy and shares[name] >= _NOTABLE_SHARE and not _is_primitive(functions[name][0])
        if per_call(name) > max(map(per_call, heavy))
    ]
    spread = repeated[:1] if sum(map(shares.__getitem__, repeated)) >= 0.5 else []
    found = training or compiled or heavy or spread
    return max(found, key=lambda name: len(functions[name]), default=None)


def _stride(places: list[int]) -> int:
    """The number of main calls between most of a function's bursts, or 0 if that varies."""
    strides = Counter(after - before for before, after in pairwise(places))
    stride, count = max(strides.items(), key=lambda item: item[1], default=(0, 0))
    return stride if count >= _MOST_TURNS * strides.total() else 0


def _turns(main: list[Call], others: list[list[Call]]) -> list[list[Call]]:
    """A turn has several calls where gradients are accumulated, in a GAN, and op by op."""
    starts, votes = [call.start for call in main], defaultdict[int, list[list[int]]](list)
    is_eager = _is_primitive(main[0])
    for calls in others:
        name = calls[0].name
        is_update = not _is_primitive(calls[0]) and not _NO_UPDATE.search(name)
        if is_eager or (is_update and (_trains(calls) or _UPDATES.search(name))):
            # How many main calls came before each burst.
            places = sorted({bisect_left(starts, call.start) for call in calls})
            if is_eager or len(places) == len(calls):
                votes[_stride(places)].append(places)
    votes.pop(0, None)

    def support(stride: int) -> tuple[int, ...]:
        # A model's layers repeat nearly evenly, and the loop's turns exactly.
        exact = sum(len({b - a for a, b in pairwise(own)}) == 1 for own in votes[stride])
        return is_eager and stride > 1 and exact >= _EAGER_WITNESSES, len(votes[stride]), stride

    stride = max(votes, key=support, default=1)
    if stride == 1 or (is_eager and len(votes[stride]) < _EAGER_WITNESSES):
        return [[call] for call in main]
    # A recording that does not hold whole turns began or ended inside one, which is left out.
    is_whole = is_eager and len(main) % stride == 0
    first = 0 if is_whole else votes[stride][0][0] % stride
    return [main[at : at + stride] for at in range(first, len(main) - stride + 1, stride)]


def find(calls: Sequence[Call], work: int) -> Cycle | None:
    """None if nothing that matters repeats. `work` is the time of all the work."""
    shares, functions = weights(calls, work), defaultdict[str, list[Call]](list)
    for call in calls:
        functions[call.name].append(call)
    if (name := _main(functions, shares)) is None:
        return None
    main = functions.pop(name)
    lines = {call.line for call in main}
    # What another thread calls, such as a loader's, runs beside the steps.
    others = [own for each in functions.values() if (own := [c for c in each if c.line in lines])]
    turns = _turns(main, others)
    starts, cycle = [turn[0].start for turn in turns], Cycle(turns, [], [])
    for own in others:
        is_setup = len(own) == 1 and own[0].start < starts[0]
        least = _MAIN_SHARE if is_setup else _NOTABLE_SHARE
        if len({bisect_right(starts, call.start) for call in own}) >= _MOST_TURNS * len(turns):
            cycle.companions.append(own)
        elif shares[own[0].name] >= least and not _is_primitive(own[0]):
            cycle.asides.extend(own)
    cycle.asides.sort()
    return cycle


def single(calls: Sequence[Call], work: int) -> list[Call]:
    """Where there is no cycle, the calls that did much of the work."""
    shares = weights(calls, work)
    found = [call for call in calls if shares[call.name] >= _MAIN_SHARE and call.sort != "eager"]
    # Runs with no name are told from TensorFlow's own small ones by their work.
    least = _MAIN_SHARE * max((call.work for call in found), default=0)
    return [call for call in found if call.sort != "graph" or call.work >= least]


def not_training(calls: Sequence[Call]) -> set[str]:
    """Where some function trains, the compiled ones that neither train nor update."""
    functions = defaultdict[str, list[Call]](list)
    for call in calls if any(call.is_backward for call in calls) else ():
        functions[call.name].append(call)
    return {
        name
        for name, own in functions.items()
        if own[0].sort in ("module", "function")
        and not (_trains(own) or _is_primitive(own[0]) or _is_update(name))
    }


def forward_only(calls: Sequence[Call]) -> dict[str, float]:
    """The share of the work of each such function that is heavy, and is called more than once."""
    names, work, found = not_training(calls), sum(call.work for call in calls), {}
    works = defaultdict[str, list[int]](list)
    for call in (call for call in calls if call.name in names):
        works[call.name].append(call.work)
    for name, own in works.items():
        if len(own) > 1 and sum(own) >= _MAIN_SHARE * work > 0:
            found[name] = sum(own) / work
    return found
