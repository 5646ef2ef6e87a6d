"""What a format gives to the engine."""

from collections.abc import Mapping, Sequence
from typing import Any

# The columns that are wanted of each table.
Selections = Mapping[str, Sequence[str]]
# A table's name and a batch of it, which has `to_pydict` and `__arrow_c_array__`.
Batch = tuple[str, Any]
