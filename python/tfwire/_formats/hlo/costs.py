"""What one run of an instruction computes and moves."""

from __future__ import annotations

import json
from collections.abc import Iterable
from math import prod

from tfwire._formats.hlo.products import attention_flops, product_flops, result_of
from tfwire._formats.hlo.program import FREE, LOW_ID, Instruction, Program
from tfwire._formats.meaning.costs import Cost
from tfwire._schema.wire import WireError

# Each of these is one FLOP for an element of its result, as XLA counts.
_ARITHMETIC = frozenset(
    """abs acos acosh add and asin asinh atan2 atanh cbrt ceil clamp compare complex convert cosh
    cosine count-leading-zeros divide erf exponential exponential-minus-one floor imag is-finite log
    log-plus-one logistic maximum minimum multiply negate not or popcnt power real reduce-precision
    remainder round-nearest-afz round-nearest-even rsqrt select shift-left shift-right-arithmetic
    shift-right-logical sign sine sinh sqrt subtract tan tanh xor""".split()  # noqa: SIM905
)
_SLICES = frozenset(("slice", "dynamic-slice", "gather"))
# The place of the operand that each writes into its first, in place.
_UPDATES = {"dynamic-update-slice": 1, "scatter": -1}
_MOVES = frozenset(
    """bitcast-convert broadcast concatenate copy dynamic-update-slice iota pad partition-id
    replica-id reshape reverse transpose""".split()  # noqa: SIM905
).union(FREE, _SLICES)
_PLAIN = _ARITHMETIC | _MOVES
_COLLECTIVES = (
    *("all-reduce", "all-gather", "all-to-all", "ragged-all-to-all", "reduce-scatter"),
    *("collective-permute", "collective-broadcast"),
)
# What a damaged module, or one of a kind that is not known here, may raise.
_FAULTS = (WireError, LookupError, ValueError, TypeError, AttributeError, ArithmeticError)


def _total(amounts: Iterable[int | None]) -> int | None:
    own = list(amounts)
    return None if None in own else sum(filter(None, own))


def _group_size(own: Instruction) -> int | None:
    """None where all devices take part, and the instruction does not say how many those are."""
    fields = own.fields
    listed, mesh = fields.child(87), fields.child(93)
    if groups := listed.each(1) or fields.each(49):
        return len(groups[0].integers(1)) or None
    if chosen := mesh.each(2):
        sizes = [axis.integer(2) for axis in mesh.child(1).each(1)]
        return prod(axis.child(2).integer(2) or sizes[axis.integer(1)] for axis in chosen)
    members = {pair.integer(end) for pair in fields.each(52) for end in (1, 2)}
    return listed.child(2).integer(2) or fields.child(92).integer(2) or len(members) or None


class Costs:
    """Those of one module. A fusion's FLOPs are those of its products, if it has any."""

    def __init__(self, program: Program) -> None:
        self._program, self._known = program, dict[tuple[bytes, ...], Cost]()

    def _flops(self, own: Instruction) -> int | None:
        """Of anything but a product."""
        opcode = own.opcode
        if opcode in _MOVES:
            return 0
        if opcode in _ARITHMETIC:
            return own.result.elements
        operands = self._program.operands(own)
        if opcode == "reduce":
            return sum(each.result.elements for each in operands[: len(operands) // 2])
        if opcode == "reduce-window":
            return own.result.elements * prod(at.integer(1) for at in own.fields.child(15).each(1))
        return operands[-1].result.elements if opcode == "scatter" else None

    def _product(self, own: Instruction) -> Cost | None:
        sort, flops = "product", product_flops(self._program, own)
        if flops is None:
            sort, flops = "attention", attention_flops(self._program, own)
        if flops is None:
            return None
        operands = self._program.operands(own)[:2]
        shapes = " x ".join(each.result.text() for each in operands) if sort == "product" else None
        return Cost(flops, sort=sort, dtype=operands[0].result.type, shapes=shapes)

    def _repeats(self, own: Instruction) -> int:
        """Raises unless it is known how often the first computation that it calls runs."""
        if own.opcode == "conditional":
            raise ValueError
        if own.opcode != "while":
            return 1
        return int(json.loads(self._program.config(own))["known_trip_count"]["n"])

    def _work(self, first: Instruction) -> Cost:
        """Of an instruction, and of all that it runs."""
        products, others = list[Cost](), list[int | None]()
        pending, seen = [(first, 1)], set[int]()
        for own, times in pending:
            if own.opcode == "fusion" or own.is_control_flow:
                if own.called[0] in seen:
                    raise ValueError
                seen.add(own.called[0])
                repeats = times * self._repeats(own)
                pending += ((each, repeats) for each in self._program.body(own.called[0]))
            elif own.opcode in _PLAIN or not (found := self._product(own)):
                others.append((flops := self._flops(own)) and flops * times)
            else:
                products.append(found._replace(flops=(found.flops or 0) * times))
        if not products:
            return Cost(_total(others))
        largest = max(products, key=lambda each: each.flops or 0)
        return largest._replace(flops=_total(each.flops for each in products))

    def _read(self, body: list[Instruction]) -> Iterable[int | None]:
        """A fusion reads all of a parameter, unless it only takes parts of it or updates it."""
        origins = {own.id & LOW_ID: own for own in body if own.opcode == "parameter"}
        whole, parts = dict[int, int | None](), list[int | None]()
        for own in body:
            for place, id in enumerate(own.operand_ids):
                if not (origin := origins.get(id & LOW_ID)):
                    continue
                if own.opcode == "bitcast":
                    origins[own.id & LOW_ID] = origin
                elif not place and own.opcode in _SLICES:
                    parts.append(own.result.size)
                elif place or own.opcode not in _UPDATES:
                    whole[origin.id] = origin.result.size
        return [*whole.values(), *parts]

    def _written(self, own: Instruction) -> int | None:
        operands = (
            self._program.operands(own) if own.opcode in (*_UPDATES, "tuple", "bitcast") else ()
        )
        if own.opcode in _UPDATES:
            return operands[_UPDATES[own.opcode]].result.size
        return _total(map(self._written, operands)) if operands else own.result.size

    def _bytes(self, own: Instruction, is_product: bool) -> int | None:
        if own.opcode in FREE:
            return 0
        if own.opcode == "fusion":
            body = self._program.body(own.called[0])
            if any(each.opcode in _SLICES or each.opcode in _UPDATES for each in body):
                return _total([*self._read(body), self._written(self._program.root(own.called[0]))])
        read = [each.result.size for each in self._program.operands(own)]
        if own.opcode in _SLICES or own.opcode in _UPDATES:
            read[0] = own.result.size if own.opcode in _SLICES else 0
        is_library = is_product and own.opcode == "custom-call"
        return _total([*read, result_of(own).size if is_library else self._written(own)])

    def _collective(self, own: Instruction) -> Cost:
        size = _total(each.result.size for each in self._program.operands(own))
        if own.opcode.startswith("all-gather"):
            size = own.result.members[1].size if own.opcode.endswith("-start") else own.result.size
        return Cost(None, size, sort="collective", group=_group_size(own))

    def _stated(self, own: Instruction) -> Cost:
        """A kernel that was written by hand may bring its own estimate."""
        if b"cost_estimate" not in (config := self._program.config(own)):
            return Cost()
        said = json.loads(config)
        said = said.get("cost_estimate_json") or said["custom_call_config"]["cost_estimate"]
        said = json.loads(said) if isinstance(said, str) else said
        return Cost(int(said["flops"]), int(said["bytes_accessed"]))

    def _of(self, own: Instruction) -> Cost:
        if own.opcode == "async-start":
            own = self._program.root(own.called[0])
        if own.opcode.removesuffix("-start") in _COLLECTIVES:
            return self._collective(own)
        found = self._work(own)
        if own.opcode == "custom-call" and not found.sort:
            return self._stated(own)
        return found._replace(bytes=self._bytes(own, found.sort == "product"))

    def of(self, own: Instruction) -> Cost:
        """What cannot be worked out is unknown."""
        try:
            if own.called or own.is_free:
                return self._of(own)
            key = own.attributes, *[each.shape for each in self._program.operands(own)]
            return self._known.get(key) or self._known.setdefault(key, self._of(own))
        except (*_FAULTS, RecursionError):
            return Cost()
