"""What each file is and holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tfwire._containers import strangers
from tfwire._containers.options import Options
from tfwire._containers.pieces import Block, Damage, Loss, Piece, Reporter
from tfwire._engine.streaming import Progress, refuse_dataset, size_of, with_progress
from tfwire._errors import Error, FormatError
from tfwire._formats.meaning.habits import habits
from tfwire._formats.opening.files import TraceFile, refusal_as_damage, unreadable
from tfwire._formats.registry import unpack
from tfwire._formats.stepstats.objects import message_blocks
from tfwire._formats.units import Unpacked
from tfwire._sources.kinds import Buffer, Dataset, File, Messages, Source
from tfwire._threads import cores

_SHOWN_EXPLANATIONS = 5


@dataclass
class ProfileFacts:
    """What only a profile has."""

    hosts: list[str]
    planes: list[str]
    events: int
    # How its steps were found.
    rule: str | None
    # The profiler's own, and then what tfwire has to say.
    warnings: list[str]
    notes: list[str]


@dataclass
class Inventory:
    """One file. `format` is None if it is empty or no trace. `note` says why it has no rows."""

    source: str
    bytes: int | None = None
    format: str | None = None
    compression: str | None = None
    message: str | None = None
    records: int = 0
    steps: int = 0
    rows: int = 0
    # The rows of each device name.
    devices: dict[str, int] = field(default_factory=dict)
    damage: list[Damage] = field(default_factory=list)
    note: str | None = None
    refusal: FormatError | None = None
    untimed: int = 0
    profile: ProfileFacts | None = None

    def count(self, pieces: Iterable[Piece], reporter: Reporter) -> None:
        for piece in pieces:
            if isinstance(piece, Block) and piece.message == "XSpace":
                self._count_profile(piece, reporter)
                continue
            results: Iterable[Unpacked | Loss] = (
                unpack(piece) if isinstance(piece, Block) else [piece]
            )
            self.records += piece.records if isinstance(piece, Block) else 0
            for result in results:
                if isinstance(result, Unpacked):
                    self._count_steps(result)
                    continue
                reporter.report(result)
                if isinstance(result, Damage):
                    self.damage.append(result)
        self.note = None if self.rows else self._why_empty()

    def _count_steps(self, unpacked: Unpacked) -> None:
        self.steps += len(unpacked.steps)
        self.untimed += unpacked.untimed
        for step in unpacked.steps:
            for device in step.stats.dev_stats:
                name, rows = device.device, len(device.node_stats)
                self.devices[name] = self.devices.get(name, 0) + rows
                self.rows += rows

    def _count_profile(self, block: Block, reporter: Reporter) -> None:
        from tfwire._formats.xspace.model import build

        model = build(block, cores())
        for damage in model.damage:
            reporter.report(damage)
        self.damage += model.damage
        rules = [rule for rule in model.steps["rule"] if rule and not habits(rule).is_aside]
        self.records, self.steps = len(model.steps["rule"]), len(rules)
        self.devices = {plane: events for plane, events in model.planes.items() if events}
        self.rows = sum(self.devices.values())
        what = model.hosts, list(model.planes), self.rows, next(iter(rules), None)
        self.profile = ProfileFacts(*what, model.warnings, model.notes)

    def _why_empty(self) -> str:
        if self.profile and not self.damage:
            said = "".join(f" Its profiler says: {text}" for text in self.profile.warnings[:3])
            return f"It is a profile with no events: nothing ran while it was recorded.{said}"
        if self.steps:
            reason = "Its StepStats have no rows, like the placeholder that add_graph writes"
            reason += " in PyTorch and tensorboardX."
        elif self.untimed:
            reason = "It holds graphs and no timings, as TensorFlow 2's trace_export"
            reason += " and eager RunMetadata do."
        elif self.damage:
            return "No step survived the damage."
        elif self.format == "events":
            reason = "It is an event file with no trace in it."
        else:
            return "It is empty."
        return f"{reason} {strangers.HOW_TO_RECORD}"


def take_inventory(
    sources: Iterable[Source],
    options: Options,
    reporter: Reporter,
    progress: Progress | None = None,
) -> Iterator[Inventory]:
    """Reads each source in full. A file that is not a trace has a `refusal`."""
    for source in sources:
        if isinstance(source, Dataset):
            raise refuse_dataset(source)
        inventory = Inventory(source.name, size_of(source))
        if isinstance(source, Messages):
            inventory.count(message_blocks(source), reporter)
            yield inventory
            continue
        is_found = isinstance(source, File) and source.found_by
        try:
            with TraceFile(source, options) as file:
                inventory.compression = file.compression
                inventory.format, inventory.message = file.layout or (None, None)
                inventory.count(with_progress(file, file.cutter.pieces(), progress), reporter)
        except FormatError as error:
            if is_found and (damage := refusal_as_damage(source, error)):
                inventory.count([damage], reporter)
            inventory.refusal = error
            inventory.note = "It is " + error.reason.removesuffix(strangers.OVERRIDE).rstrip()
        except OSError as error:
            if not (is_found and options.skips_damage):
                raise
            inventory.count([unreadable(source.name, error)], reporter)
        yield inventory


def no_rows(sources: list[Source], options: Options) -> Error:
    """The error for sources that gave no rows, with what `tfwire info` says of them."""
    if not sources:
        return Error("no timings were found: the folder is empty.")
    files = [
        s
        for s in sources
        if isinstance(s, (Buffer, Messages)) or (isinstance(s, File) and s.is_rereadable)
    ]
    inventories = list(take_inventory(files, options, Reporter.silent()))
    # A profile in another format is the likeliest thing that the user hoped to read.
    inventories.sort(key=lambda each: strangers.HOW_TO_RECORD not in (each.note or ""))
    notes = [f"{each.source}: {each.note}" for each in inventories[:_SHOWN_EXPLANATIONS]]
    return Error("\n".join(["no timings were found.", *notes]))


def dataset_inventory(dataset: Dataset, reporter: Reporter) -> Inventory:
    """What `tfwire info` says of a dataset, all of whose tables it checks."""
    from tfwire._dataset.check import survey

    found = survey(dataset, reporter)
    inventory = Inventory(dataset.name, found.bytes, format="dataset", damage=found.damage)
    inventory.records = inventory.steps = found.steps
    inventory.devices, inventory.rows = found.devices, sum(found.devices.values())
    return inventory
