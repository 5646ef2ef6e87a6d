"""Files that appear whole or not at all."""

from __future__ import annotations

import errno
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tfwire._sources.kinds import File, Source


def refuse_to_replace_a_source(path: str | os.PathLike[str], sources: Iterable[Source]) -> None:
    """Raises ValueError if the user named `path` as a source too."""
    named = (source for source in sources if isinstance(source, File) and not source.found_by)
    if any(os.path.realpath(source.location) == os.path.realpath(path) for source in named):
        raise ValueError(f"{os.fspath(path)} is both a source and the output")


@contextmanager
def atomic_file(path: str | os.PathLike[str], overwrite: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the name `path` only if the block ends without an error."""
    target = Path(os.path.realpath(path))
    if Path(path).exists() and not Path(path).is_file():
        # A device or a pipe, such as /dev/stdout, cannot be replaced.
        with open(path, "wb") as file:
            yield file
        return
    if not overwrite and target.exists():
        raise FileExistsError(
            errno.EEXIST, "File exists (--overwrite replaces it)", os.fspath(path)
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name[:64]}.tfwire-{secrets.token_hex(4)}")
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
