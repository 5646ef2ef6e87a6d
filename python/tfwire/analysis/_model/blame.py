"""Who is to blame for a moment in which no device worked.

The core finds the span that wins each of these layers. What the winners amount to is decided here,
once for each set of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Literal

from tfwire._engine.recording import Code, Frame, Habits, Legend
from tfwire._schema.rows import ASIDE, DRIVER, PROMPT, ROLES, TRAITS, Layer, Role, mask
from tfwire._structs import NamedTuple, Struct

_OfWork = Literal["compile", "input", "cpu op", "cpu collective", "launch", "transfer", "upload"]
Why = _OfWork | Literal["code", "wait", "nothing", "between"]
Stack = tuple[Frame, ...]
# Each layer's winners: their labels, roles and traits.
Told = tuple[tuple[int, int, int], ...]

_CODE = (Role.ANNOTATION, Role.PYTHON, Role.BLOCKED)
_PIPELINE = (Role.PIPELINE, Role.PIPELINE_OP)
# Of the spans over one moment, that of the first tier is blamed, and then the shortest.
_TIERS: dict[int, int] = {
    Role.COMPILE: 1,
    Role.INPUT: 2,
    Role.CPU_OP: 3,
    Role.CPU_COLLECTIVE: 4,
    **dict.fromkeys((Role.LAUNCH, Role.CALL, Role.WAIT), 5),
    Role.QUEUED: 6,
    **dict.fromkeys((*_CODE, Role.RUNTIME, Role.MARKER), 9),
    Role.TRANSFER: 10,
}
# Code that leads to no launch; another thread's annotation, right after which the next launch came.
_ASIDE_TIER, _AWAITED_TIER = 7, 8
_SHORTEST, _LONGEST = 1, 2
_WHY: dict[int, Why] = {
    Role.COMPILE: "compile",
    **dict.fromkeys((Role.INPUT, *_PIPELINE), "input"),
    Role.CPU_OP: "cpu op",
    Role.CPU_COLLECTIVE: "cpu collective",
    **dict.fromkeys((Role.LAUNCH, Role.CALL), "launch"),
    **dict.fromkeys((Role.WAIT, Role.QUEUED), "wait"),
    Role.TRANSFER: "transfer",
}


class Blame(Struct):
    """`name` is the function, stage or op, and `detail` the op that a stage ran.

    `stack` is that of the thread that runs the steps, and `helper` that of one that it waited for.
    Stacks are slow to compare, so a `Judge` makes each blame once.
    """

    why: Why
    name: str | None = None
    detail: str | None = None
    stack: Stack = ()
    helper: Stack = ()
    # Whether it lay in the pause after a step.
    is_after: bool = False

    __eq__, __hash__ = object.__eq__, object.__hash__

    @cached_property
    def path(self) -> Stack:
        """The code that ran, up to a call and its arguments, and into a thread that it awaited."""
        own = [*takewhile(lambda frame: frame.role != Role.CALL, self.stack)]
        own += [frame for frame in self.stack[len(own) :] if frame.uploads][:1]
        helper = self.helper if any(not frame.library for frame in self.helper) else ()
        return (*(frame for frame in own if frame.role != Role.MARKER), *helper)


PAUSE = Blame("between", is_after=True)


def _tier(role: int, traits: int) -> int:
    """Only a thread that runs the steps can delay a launch."""
    if not traits & DRIVER:
        is_awaited = role == Role.ANNOTATION and traits & PROMPT
        is_anywhere = role <= Role.CPU_COLLECTIVE or role == Role.TRANSFER
        return _AWAITED_TIER if is_awaited else _TIERS.get(role, 0) * is_anywhere
    if role in _CODE and traits & ASIDE:
        return _ASIDE_TIER
    return _TIERS.get(Role.INPUT if role in _PIPELINE else role, 0)


def _ranks(rank: Callable[[int, int], int], roles: Sequence[int] = range(ROLES)) -> bytes:
    ranks = bytearray(ROLES * TRAITS)
    for role in roles:
        ranks[role * TRAITS : (role + 1) * TRAITS] = (rank(role, each) for each in range(TRAITS))
    return bytes(ranks)


def _among(order: int, drives: bool | None, *roles: int) -> bytes:
    """On the threads that run the steps, on the others, or on all."""
    return _ranks(lambda _, traits: order * (drives in (None, bool(traits & DRIVER))), roles)


class _Winners(NamedTuple):
    """One for each of `LAYERS`."""

    best: Told
    # What the runtime's own threads did, and the outermost call or compilation.
    elsewhere: Told
    call: Told
    stack: Told
    helper: Told
    # The stage of the input pipeline that is furthest upstream, and the op that it runs.
    stage: Told
    op: Told


_WAITS, _INPUTS = mask(Role.WAIT, Role.QUEUED), mask(Role.INPUT, *_PIPELINE)
_CALLS = _WAITS | mask(Role.LAUNCH, Role.CALL, Role.COMPILE)
_ON_STACK = (*_CODE, Role.RUNTIME, Role.MARKER, Role.CALL, Role.WAIT)
LAYERS = (
    Layer(
        _ranks(lambda role, traits: (tier := _tier(role, traits)) and 2 * tier + 1),
        named=_INPUTS | mask(Role.CPU_OP, Role.CPU_COLLECTIVE, Role.TRANSFER, Role.ANNOTATION),
    ),
    Layer(
        _among(_SHORTEST, False, Role.LAUNCH, Role.WAIT, Role.TRANSFER),
        _WAITS,
        named=mask(Role.TRANSFER),
    ),
    Layer(_among(_LONGEST, None, Role.CALL, Role.COMPILE), _CALLS),
    Layer(_among(_SHORTEST, True, *_ON_STACK), has_stack=True),
    Layer(
        _among(_SHORTEST, False, Role.ANNOTATION, Role.PYTHON),
        mask(Role.BLOCKED),
        has_stack=True,
    ),
    Layer(_among(_SHORTEST, None, Role.INPUT, *_PIPELINE), _INPUTS, is_by_depth=True),
    Layer(_among(_SHORTEST, False, Role.PIPELINE_OP), _INPUTS),
)


class Judge:
    """It needs all of a recording's labels."""

    def __init__(self, legend: Legend) -> None:
        self._legend = legend
        self._stacks: dict[Told, Stack] = {(): ()}
        self._blames: dict[tuple[object, ...], Blame] = {}

    @cached_property
    def code(self) -> Code:
        return self._legend.code()

    def _name(self, told: Told) -> str | None:
        return self._legend[told[0][0]].name if told else None

    def _stack(self, told: Told) -> Stack:
        known = next(size for size in range(len(told), -1, -1) if told[:size] in self._stacks)
        stack = self._stacks[told[:known]]
        for size, (label, role, traits) in enumerate(told[known:], known + 1):
            caller = next((frame for frame in reversed(stack) if frame.file), None)
            stack += (self.code.frame(self._legend[label].name, role, traits, caller),)
            self._stacks[told[:size]] = stack
        return stack

    def _once(
        self, why: Why, name: str | None, op: str | None, stack: Stack, helper: Stack, after: bool
    ) -> Blame:
        blame = Blame(why, name, op, stack, helper, after)
        return self._blames.setdefault((why, name, op, id(stack), id(helper), after), blame)

    def blame(self, winners: Sequence[Told], is_after: bool, habits: Habits) -> Blame | None:
        """None where the recording does not show what the host did."""
        found = _Winners._make(winners)
        if not found.best:
            why: Why = "between" if is_after or habits.is_inferred else "nothing"
            return self._once(why, None, None, (), (), is_after) if habits.is_continuous else None
        ((_, role, traits),), stack = found.best, self._stack(found.stack)
        why, name, detail, helper = _WHY.get(role, "code"), None, None, self._stack(found.helper)
        # While the program waits, the runtime's own threads may be launching its work.
        if why == "wait" and found.elsewhere and found.elsewhere[0][1] == Role.LAUNCH:
            why = "launch"
        copy = found.elsewhere if why == "wait" else found.best
        if copy and copy[0][1] == Role.TRANSFER and self._legend[copy[0][0]].category == "copy":
            return self._once("upload", self._name(copy), None, (), (), is_after)
        # TensorFlow may record no more of an eager op than the wait for it.
        if why == "wait" and found.call and self._legend[found.call[0][0]].is_eager_call:
            why = "launch"
        if why == "code" and stack and stack[-1].awaits_work:
            why = "wait"
        if why in ("launch", "compile"):
            name = self._legend[found.call[0][0]].module if found.call else None
        elif why == "input":
            name, detail = self._name(found.stage or found.best), self._name(found.op)
        elif role == Role.ANNOTATION and not traits & DRIVER:
            helper = self._stack(found.best)
        elif why not in ("code", "wait"):
            name = self._name(found.best)
        return self._once(why, name, detail, stack, helper, is_after)
