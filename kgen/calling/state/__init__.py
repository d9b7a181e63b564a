"""The Python state that a traced function can read, and whether it has changed since the trace."""

from kgen.calling.state.origins import is_immutable, is_library_class
from kgen.calling.state.snapshot import Snapshot
from kgen.calling.state.walk import take_snapshot
