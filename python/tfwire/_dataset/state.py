"""Finds out what a dataset holds now: from its ledger, or else from the footers of its parts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain

from tfwire._containers.pieces import Damage
from tfwire._dataset import migration
from tfwire._dataset.footers import Inference
from tfwire._dataset.ledger import (
    FIRST_PART,
    LEDGER_NAME,
    LEDGERS,
    STORED_TABLES,
    Ledger,
    ledger_path,
)
from tfwire._dataset.store import Store
from tfwire._errors import DecodeError, Error, FormatError
from tfwire._structs import NamedTuple

# Each further try needs a writer to have committed during the one before it.
_MOST_TRIES = 50


class State(NamedTuple):
    """A ledger, with the files that were seen in its own folder and in the tables'."""

    ledger: Ledger
    beside: list[str]
    listing: dict[str, list[str]]
    # Set if the ledger had to be rebuilt.
    damage: Damage | None = None

    @property
    def generations(self) -> list[int]:
        return generations_among(self.beside)

    @property
    def strays(self) -> list[str]:
        """The parts that this ledger never held, or that came back after it retired them."""
        names = {name for found in self.listing.values() for name in found}
        unknown = names.difference(self.ledger.parts, self.ledger.retired)
        return sorted(filter(migration.is_a_part, unknown))


def about_strays(strays: Sequence[str]) -> str:
    """What to tell the user."""
    which = strays[0] + f" and {len(strays) - 1:,} more" * bool(strays[1:])
    return (
        f"it has parts that its ledger does not hold ({which}), as when a backup or "
        "another dataset is copied into it. They are kept and not read: `tfwire dataset recover` "
        "takes their rows in"
    )


def generations_among(names: Iterable[str]) -> list[int]:
    """The numbers of those that are ledgers, in order."""
    return sorted(int(m["generation"]) for m in map(LEDGER_NAME.fullmatch, names) if m)


def generations(store: Store) -> list[int]:
    """The numbers of the ledger files, in order."""
    return generations_among(store.names(LEDGERS))


def _newest(store: Store, numbers: list[int]) -> Ledger | None:
    """An older ledger is deleted before any part moves, so while one is there, it holds."""
    for path in map(ledger_path, reversed(numbers)):
        try:
            data, name = store.read(path), store.show(path)
            ledger = Ledger.decoded(data, name, lambda base: store.read(f"{LEDGERS}/{base}"))
        except FileNotFoundError:
            # There is a newer one by now.
            return None
        if ledger:
            return ledger
    return None


def _listing(store: Store) -> dict[str, list[str]]:
    return {table: store.names(table) for table in STORED_TABLES}


def load(store: Store) -> State:
    """The state at one moment, though a writer may be at work."""
    for _ in range(_MOST_TRIES):
        # The files are listed first, so that none can be newer than a sound ledger.
        listing, beside = _listing(store), store.names(LEDGERS)
        ledger = _newest(store, numbers := generations_among(beside))
        if ledger and not (stored := State(ledger, beside, listing)).strays:
            return stored
        # What seemed to be a stray may have been retired and deleted in between.
        listing, inferred = _listing(store), None
        if not ledger or any(map(ledger.is_behind, chain(*listing.values()))):
            inferred = Inference(store, listing)
        if generations(store) != numbers or (not ledger and _newest(store, numbers)):
            continue
        if ledger and (not inferred or inferred.is_mixed):
            return State(ledger, beside, listing)
        assert inferred
        how = "older than its parts" if ledger else "damaged" if numbers else "missing"
        error = DecodeError(f"the ledger of this dataset is {how}", store.show(LEDGERS))
        return State(
            inferred.ledger, beside, listing, Damage(error, 0) if inferred.is_lost else None
        )
    raise Error(f"{store.name} changes too quickly to be read")


def require_dataset(store: Store) -> None:
    """Raises unless `tfwire ingest` wrote this folder."""
    if not (generations(store) or any(FIRST_PART in store.names(t) for t in STORED_TABLES)):
        raise FormatError("this is not a dataset from tfwire ingest", store.name)
