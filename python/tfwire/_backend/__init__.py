"""Picks the back end, which supplies the hot primitives. `seam` lists them."""

from __future__ import annotations

import os
import sys
from importlib import import_module

from tfwire._version import VERSION

_NATIVE_MODULE = "tfwire._native"


def _choose() -> str:
    wanted = os.environ.get("TFWIRE_BACKEND", "")
    if wanted not in ("", "native", "pure"):
        raise ImportError(f"TFWIRE_BACKEND is {wanted!r}; it can be 'native' or 'pure'")
    if wanted == "pure":
        return "pure"
    is_free_threaded = "free-threading" in sys.version
    try:
        # Its objects are laid out otherwise, so even loading an abi3 module could crash it.
        if is_free_threaded:
            from importlib.util import find_spec

            if find_spec(_NATIVE_MODULE):
                raise ImportError("it needs the GIL, and this Python is free-threaded")
        built = import_module(_NATIVE_MODULE).VERSION
        if built != VERSION:
            raise ImportError(f"it was built for version {built}, and this is {VERSION}")
    except (ImportError, AttributeError) as error:
        problem = f"tfwire's native module does not load ({error})"
        if wanted == "native":
            raise ImportError(f"TFWIRE_BACKEND is 'native', but {problem}") from error
        # The pure wheel has no native module at all, which is no fault.
        if not (isinstance(error, ModuleNotFoundError) and error.name == _NATIVE_MODULE):
            import warnings

            cure = "Use a Python with the GIL" if is_free_threaded else "Reinstall tfwire"
            advice = f"{cure}, or set TFWIRE_BACKEND=pure to accept this"
            message = f"{problem}, so the much slower pure back end is used. {advice}."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return "pure"
    return "native"


NAME = _choose()

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tfwire._backend import pure
    from tfwire._backend.seam import Primitives

    primitives: Primitives = pure
else:
    primitives = import_module(_NATIVE_MODULE if NAME == "native" else "tfwire._backend.pure")

__all__ = ["NAME", "primitives"]
