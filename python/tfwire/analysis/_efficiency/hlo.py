"""Lists a profile's compiled modules, and prints their instructions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Unpack

from tfwire._engine.programs import Instruction, Program, printed, scope_path, split_id, unpacked
from tfwire._errors import Error
from tfwire._sources.kinds import SourceLike
from tfwire._sources.patterns import matcher
from tfwire.analysis._efficiency.results import Hlo, HloInstruction, HloModule
from tfwire.analysis._model.facts import lacking_hlo, notes_of
from tfwire.analysis._model.model import Model, Wants
from tfwire.analysis._selection import Input, Selection

_NO_HLO = (
    "there is no HLO here. A profile of JAX, or of TensorFlow with jit_compile, has it, and so has "
    "its dataset; a JSON trace, a conversion and a StepStats do not"
)


def _scope(program: Program, own: Instruction) -> str:
    return scope_path(program.heaviest(own)[1].op_name, keeps_calls=True)


def _matches(program: Program, module: str, text: str) -> Iterator[tuple[int, Instruction]]:
    """Each with its rank: a whole name, a part of one or of the scope, or the module's name."""
    fits, is_module = matcher(text), text in (module, split_id(module)[0])
    fused = {id for own in program if own.opcode == "fusion" for id in own.called}
    for own in program:
        if own.name == text.lstrip("%"):
            yield 0, own
        elif not own.is_free and program.home_of(own) not in fused:
            origin = program.heaviest(own)[1].op_name
            if (
                is_module
                or fits(own.name)
                or fits(scope_path(origin))
                or fits(_scope(program, own))
            ):
                yield 1, own


def _described(module: str, program: Program, own: Instruction) -> HloInstruction:
    called = own.called if own.opcode == "fusion" else ()
    body = [printed(program, each) for id in called for each in program.body(id)]
    source, scope = program.place(program.heaviest(own)[1]), _scope(program, own) or None
    return HloInstruction(module, own.name, printed(program, own), body, scope, source)


def hlo(
    source: SourceLike, text: str | None = None, *, top: int = 20, **selection: Unpack[Selection]
) -> Hlo:
    """Lists the modules or, with `text`, gives the `top` instructions whose name or scope has it.

    `*` stands for any text. A whole name wins, and a module's name gives all of its instructions.
    """
    if top < 0:
        raise ValueError("top must be at least 0")
    model = Model(Input(source, selection), Wants(hlo=True))
    # Hosts that ran side by side have the same modules.
    programs = {
        (name, program and program.proto): program
        for column in model.programs["hlo"]
        for name, program in unpacked(column)
    }
    if not programs:
        raise Error(_NO_HLO)
    modules = [
        HloModule(*split_id(name), own.size if own else None) for (name, _), own in programs.items()
    ]
    modules.sort(key=lambda each: (-(each.instructions or 0), each.module, each.id or 0))
    damaged = {each.module for each in modules if each.instructions is None}
    notes = [*notes_of(model.steps), *lacking_hlo(damaged, "instructions are")]
    if text is None:
        return Hlo(modules, [], None, notes)
    found = [
        (rank, name, program, own)
        for (name, _), program in sorted(
            programs.items(), key=lambda p: -(p[1].size if p[1] else 0)
        )
        if program
        for rank, own in _matches(program, name, text)
    ]
    best = min((each[0] for each in found), default=0)
    chosen = [each[1:] for each in found if each[0] == best]
    shown = [_described(split_id(name)[0], program, own) for name, program, own in chosen[:top]]
    return Hlo(modules, shown, len(chosen), notes)
