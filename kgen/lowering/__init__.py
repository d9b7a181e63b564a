"""From a proved graph to normalised loop nests over addresses."""

from kgen.lowering.dependent_reductions import join_dependent_reductions
from kgen.lowering.fusion import fuse
from kgen.lowering.normalise import normalise, normalise_all
from kgen.lowering.reduction_splitting import split_reductions
from kgen.lowering.remainders import without_remainder
from kgen.lowering.scatters import parallelise_scatter
from kgen.lowering.siblings import fuse_siblings
from kgen.lowering.storage import Array, Storage
from kgen.lowering.untyped import untyped
