"""Kernels for a class of sizes: what has been seen to vary becomes an argument, and guards say where each is right."""

from kgen.variants.family import Family, compile_variant, has_float_reductions
from kgen.variants.relations import History, Template
from kgen.variants.skeleton import fingerprint, skeleton_of
from kgen.variants.variant import Variant
