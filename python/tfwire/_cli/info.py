"""`tfwire info`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from tfwire import _display
from tfwire._cli import arguments as shared
from tfwire._cli.output import print_json, print_table, say
from tfwire._containers.pieces import Reporter, refuse_total_loss
from tfwire._containers.strangers import HOW_TO_RECORD
from tfwire._engine.inventory import (
    Inventory,
    ProfileFacts,
    dataset_inventory,
    take_inventory,
)
from tfwire._engine.progress import progress_bar
from tfwire._formats.meaning.habits import habits
from tfwire._formats.recognition import expand
from tfwire._sources.kinds import Dataset, File

_LISTED_DEVICES = 16


def _as_json(inventory: Inventory) -> dict[str, Any]:
    names = (
        "source",
        "bytes",
        "format",
        "compression",
        "message",
        "records",
        "steps",
        "rows",
        "note",
    )
    damage = [
        {
            "record": d.error.record,
            "offset": d.error.offset,
            "size": d.size,
            "reason": d.error.reason,
        }
        for d in inventory.damage
    ]
    devices = [{"device": device, "rows": rows} for device, rows in inventory.devices.items()]
    return {name: getattr(inventory, name) for name in names} | {
        "devices": devices,
        "damage": damage,
        **(asdict(inventory.profile) if inventory.profile else {}),
    }


def _print_profile(facts: ProfileFacts) -> None:
    if facts.hosts:
        say(f"{'hosts' if facts.hosts[1:] else 'host'}: {', '.join(facts.hosts)}", "  ")
    if facts.rule:
        say(habits(facts.rule).description.format("its main function"), "  ")
    for warning in facts.warnings:
        say(f"the profiler's warning: {warning}", "  ")
    for note in facts.notes:
        say(note, "  ")


def _print(inventory: Inventory) -> None:
    print(_display.inert(inventory.source))
    if inventory.format:
        what = [
            inventory.format
            + f" of {inventory.message}" * (inventory.message not in (None, "Event", "XSpace"))
        ]
        what += filter(
            None,
            [inventory.compression, _display.size(inventory.bytes) if inventory.bytes else None],
        )
        counts = [
            (inventory.records, "record"),
            (inventory.steps, "step"),
            (len(inventory.devices), "device"),
            (inventory.rows, "row"),
        ]
        if facts := inventory.profile:
            counts = [
                (len(facts.planes), "plane"),
                (facts.events, "event"),
                (inventory.steps, "step"),
            ]
        say(f"{', '.join(what)}: {', '.join(_display.plural(*count) for count in counts)}", "  ")
    if inventory.rows:
        devices = [("", device, f"{rows:,}") for device, rows in inventory.devices.items()]
        heading = ("", "plane", "events") if inventory.profile else ("", "device", "rows")
        print_table("<<>", heading, devices[:_LISTED_DEVICES])
        if len(devices) > _LISTED_DEVICES:
            say(f"and {len(devices) - _LISTED_DEVICES:,} more, which --json lists", "  ")
    if inventory.profile:
        _print_profile(inventory.profile)
    for error, size in inventory.damage:
        place = f"at byte {error.offset}, record {error.record}"
        place = f"in {error.source}" if error.offset is None else place
        say(f"damage: {size} bytes lost {place}: {error.reason}", "  ")
    if inventory.note:
        say(inventory.note.removesuffix(HOW_TO_RECORD), "  ")


def info(arguments: shared.Arguments) -> None:
    """Say what each file is: its format, steps, devices, rows and damage, or why it is empty."""
    sources, options = expand(shared.source(arguments.sources)), shared.options(arguments)
    reporter, inventories = Reporter(options.skips_damage), []
    with progress_bar(sources) as progress:
        for source in sources:
            if isinstance(source, Dataset):
                inventories.append(dataset_inventory(source, reporter))
            else:
                inventories += take_inventory([source], options, reporter, progress)
    steps, rows = sum(each.steps for each in inventories), sum(each.rows for each in inventories)
    is_found = [isinstance(source, File) and bool(source.found_by) for source in sources]
    if arguments.json:
        lost = sum(damage.size for each in inventories for damage in each.damage)
        print_json(
            {
                "steps": steps,
                "rows": rows,
                "lost_bytes": lost,
                "files": list(map(_as_json, inventories)),
            }
        )
    else:
        # Beside real traces, a log directory's checkpoints are only counted.
        shown = [
            each
            for each, found in zip(inventories, is_found, strict=True)
            if not (each.refusal and found and rows)
            or each.damage
            or HOW_TO_RECORD in (each.note or "")
        ]
        for each in shown:
            _print(each)
        if len(inventories) != 1:
            others = len(inventories) - len(shown)
            counts = (len(shown), "file"), (steps, "step"), (rows, "row")
            total = ", ".join(_display.plural(*count) for count in counts)
            say(
                f"In all: {total}"
                + f"; passed over {_display.plural(others, 'other file')}" * bool(others)
            )
        if any(HOW_TO_RECORD in (each.note or "") for each in shown):
            say(HOW_TO_RECORD)
    for each, found in zip(inventories, is_found, strict=True):
        if each.refusal and not found:
            raise each.refusal
    refuse_total_loss(reporter.has_damage, steps)


def register(commands: Any) -> None:
    """Adds the command."""
    parser = shared.add_command(commands, "info", info, "logs/")
    shared.add_sources(parser)
    shared.add_json(parser)
