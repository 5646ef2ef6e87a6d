"""What `hlo` takes of the formats. No other answer has to import it."""

from tfwire._formats.hlo.program import Instruction, Program
from tfwire._formats.hlo.text import printed, unpacked
from tfwire._formats.meaning.naming import scope_path
from tfwire._formats.xspace.programs import split_id

__all__ = ["Instruction", "Program", "printed", "scope_path", "split_id", "unpacked"]
