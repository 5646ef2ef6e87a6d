"""Picks the back end, which supplies the hot primitives. `seam` lists them."""

from __future__ import annotations

import os
from importlib import import_module

from tfwire._version import VERSION

_NATIVE_MODULE = "tfwire._native"


def _choose() -> str:
    wanted = os.environ.get("TFWIRE_BACKEND", "")
    if wanted not in ("", "native", "pure"):
        raise ImportError(f"TFWIRE_BACKEND is {wanted!r}; it can be 'native' or 'pure'")
    if wanted == "pure":
        return "pure"
    try:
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

            advice = "Reinstall tfwire, or set TFWIRE_BACKEND=pure to accept this"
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
