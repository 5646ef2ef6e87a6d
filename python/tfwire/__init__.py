"""Reads TensorFlow's and JAX's traces and profiles quickly, with neither installed.

`read` yields steps as objects, `scan` gives Arrow tables, `connect` gives SQL, and `Writer` writes
traces. Every message of the schema is a name here too, such as `StepStats` or `ConfigProto`.
`backend` is "native" or "pure".
"""

from tfwire._backend import NAME as _BACKEND
from tfwire._errors import ChecksumError as ChecksumError
from tfwire._errors import DataLossWarning as DataLossWarning
from tfwire._errors import DecodeError as DecodeError
from tfwire._errors import Error as Error
from tfwire._errors import FormatError as FormatError
from tfwire._errors import LimitError as LimitError
from tfwire._errors import TruncatedError as TruncatedError
from tfwire._version import VERSION as _VERSION

__version__: str = _VERSION
backend: str = _BACKEND

# These and the messages are imported at first use, so that `import tfwire` stays quick.
_LAZY_NAMES = {
    "Scan": "_engine.scan",
    "Step": "_formats.steps",
    "UnknownField": "_messages.unknown",
    "Writer": "_writing.writer",
    "connect": "_engine.connect",
    "effective_options": "_messages.options",
    "ingest": "_dataset.ingestion.ingest",
    "read": "_engine.read",
    "scan": "_engine.scan",
}
_LAZY_MODULES = ("analysis", "compat", "dask")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tfwire import analysis as analysis
    from tfwire import compat as compat
    from tfwire import dask as dask
    from tfwire._dataset.ingestion.ingest import ingest as ingest
    from tfwire._engine.connect import connect as connect
    from tfwire._engine.read import read as read
    from tfwire._engine.scan import Scan as Scan
    from tfwire._engine.scan import scan as scan
    from tfwire._formats.steps import Step as Step
    from tfwire._messages.classes import *
    from tfwire._messages.message import Message as Message
    from tfwire._messages.options import effective_options as effective_options
    from tfwire._messages.unknown import UnknownField as UnknownField
    from tfwire._writing.writer import Writer as Writer
else:

    def _add_messages() -> None:
        from tfwire._messages import classes

        errors = [name for name in list(globals()) if name.endswith(("Error", "Warning"))]
        names = ["Message", *classes.__all__]
        globals().update({name: getattr(classes, name) for name in names})
        globals().setdefault("__all__", [*errors, "backend", *_LAZY_NAMES, *names])

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in _LAZY_MODULES:
            return import_module(f"tfwire.{name}")
        if name in _LAZY_NAMES:
            globals()[name] = getattr(import_module(f"tfwire.{_LAZY_NAMES[name]}"), name)
        elif name[:1].isupper() or name == "__all__":
            _add_messages()
        if name not in globals():
            raise AttributeError(f"module 'tfwire' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        # Enum values, such as `OK` and `DT_FLOAT`, would crowd out the rest.
        names = __getattr__("__all__")
        listed = [name for name in names if not isinstance(globals().get(name), int)]
        return [*listed, *_LAZY_MODULES, "__version__"]


del TYPE_CHECKING
