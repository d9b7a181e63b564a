"""Proofs of bounds and of distinct writes, made before anything runs. They never enumerate elements."""

from kgen.proof.bounds import NeedsCheck
from kgen.proof.faults import PositionCheck, fault_tensor, position_checks
from kgen.proof.prove import Proof, prove_ahead
from kgen.proof.races import determined, is_positional_system
from kgen.proof.repeats import RepeatCheck, repeat_checks
