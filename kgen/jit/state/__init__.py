"""The Python state that a traced function can read, and whether it has changed since the trace."""

from kgen.jit.state.origins import is_immutable, is_library_class
from kgen.jit.state.snapshot import Snapshot
from kgen.jit.state.walk import take_snapshot
