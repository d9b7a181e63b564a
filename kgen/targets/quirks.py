"""The OpenCL drivers that kgen knows, and the faults of each that it works around.

Code that works around one asks whether it is among the target's `quirks`. A target whose driver is unknown has them
all. Its source may be built anywhere, so a workaround that costs time there stands under the quirk's `condition`.

The evidence is from the fuzzer, on NVIDIA's driver 580 with an H200, Intel's CPU runtime, PoCL 3.1, Mesa's rusticl 25.0
with llvmpipe, and Oclgrind.
"""

# Quirk numbers its members itself, so those of one driver are not aliases.
# ruff: noqa: PIE796

from __future__ import annotations

from enum import Enum
from functools import cache


class Driver(Enum):
    """An OpenCL implementation, by the name of its platform."""

    NVIDIA = "NVIDIA CUDA"
    INTEL = "Intel(R) OpenCL"
    POCL = "Portable Computing Language"
    MESA = "rusticl"
    OCLGRIND = "Oclgrind"

    @property
    def condition(self) -> str:
        """What is true in its preprocessor, and in no other's. Oclgrind's has no such mark."""
        return " || ".join(f"defined({macro})" for macro in _MACROS[self])


_MACROS = {
    Driver.NVIDIA: ["__NV_CL_C_VERSION"],
    Driver.INTEL: ["cl_intel_vec_len_hint"],
    Driver.POCL: ["POCL_DEVICE_ADDRESS_BITS"],
    Driver.MESA: ["__SPIRV64__", "__SPIRV32__"],
}

#: The runtimes for CPUs. Only they get a CPU's kernels by default, since those lean on Clang's prefetches and packed
#: structs, which OpenCL does not promise.
CPU_DRIVERS = (Driver.INTEL, Driver.POCL)
#: These run a CPU's kernels for one shape too, if asked.
TOLERANT_DRIVERS = (Driver.NVIDIA, Driver.OCLGRIND)
#: Text that is in the source of every such kernel and of no other, including all exports of format 1.
CPU_SOURCE_MARK = "#define VLOAD(space, type, pointer)"


class Quirk(Enum):
    """A fault of one driver."""

    driver: Driver

    def __new__(cls, driver: Driver) -> Quirk:
        quirk = object.__new__(cls)
        quirk._value_, quirk.driver = len(cls.__members__), driver
        return quirk

    @property
    def condition(self) -> str:
        """The preprocessor's test for its driver."""
        return self.driver.condition

    CUT_ADDRESSES = Driver.NVIDIA
    """An address is miscomputed if it is made of 64-bit integers cut to 32 bits, as a work-item's IDs are.

    The compiler may do the sums on such a value in the high word, and the assembler then confuses their constants,
    whose low words are all 0. A `min` hides the cut of an ID, and positions from 64-bit values get 64-bit indices.
    """

    SHIFTED_INT8 = Driver.NVIDIA
    """Arithmetic on `int8` loses the sign of a byte that was cut from a shifted word.

    `in[y, x + 1] - in[y, x] > 3` shows it. A kernel with `int8` values loads no shifted words.
    """

    LONG_CONVERSIONS = Driver.NVIDIA
    """Two conversions of 64-bit integers to floats are taken for one, if the integers share their low word.

    They are converted from their 32-bit words.
    """

    DROPPED_CHOICE = Driver.NVIDIA
    """`x != 0 ? x.s10 : 0` becomes `x.s10`. The integer constants of comparisons are hidden."""

    INT16_MAGNITUDE = Driver.NVIDIA
    """Once the assembler sees the magnitude or the negative of an `int16`, it takes that of -32768 for 32768.

    The sign is hidden, and so is a constant that an `int16` is subtracted from.
    """

    SWAPPED_DIFFERENCE = Driver.NVIDIA
    """`max(a - b, c)` may compute `b - a`, if the assembler's own unrolling of a loop makes `a` constant.

    `in[max((r + 10) // 3 - 5, 0), x]`, summed over `r`, shows it. Dividends and positions used as values are hidden.
    """

    INVERTED_FLAGS = Driver.NVIDIA
    """Some flags are inverted where a loop joins many with `or`, as `any` does. That they are 0 or 1 is hidden."""

    SPLIT_VECTOR_ACCESS = Driver.NVIDIA
    """`vloadn` and `vstoren` take one element at a time. Size-generic kernels test for alignment, and cast."""

    ITEMS_AS_LANES = Driver.INTEL
    """A GPU's kernel may give wrong bytes once its work-items are turned into lanes. `vec_type_hint` prevents that."""

    WHOLE_REMAINDER = Driver.INTEL
    """With AVX-512, `fmod` of a multiple of a tiny divisor may give that divisor. Such a remainder is taken for 0."""

    SLOW_COSINE = Driver.INTEL
    """With AVX-512, `cos` of floats takes thirty times as long as `sincos`, which stands in for it."""

    SLOW_ZEROS = Driver.INTEL
    """`pow` takes ten times as long if a lane's base is 0 or negative, as does `hypot` of zeros. They get none."""

    HUGE_ANGLES = Driver.POCL
    """`sin`, `cos` and `tan` reduce all lanes as they do the largest, which ruins small ones.

    Lanes from 2**23 up, and NaN, go apart.
    """

    NARROW_ROUTINES = Driver.POCL
    """`exp`, `log`, `tanh`, `erf` and `pow` round otherwise on one or two floats, or one double, than on more.

    A result would depend on the width of its kernel's vectors. Narrow calls of every routine are widened.
    """

    LOGARITHM_NANS = Driver.POCL
    """With AVX-512, the logarithm of a negative number is another NaN in the widest vectors. It is always made one."""

    WIDE_DOUBLE_ROUTINES = Driver.POCL
    """With AVX-512, `pow` and `fmod` of eight doubles may be wrong or never finish if one lane is huge, subnormal or
    not finite. They take four at a time.
    """

    RESTARTED_LOOPS = Driver.POCL
    """A scalar loop that the compiler vectorizes may restart its index for the last part. That vectorizer is off."""

    FOLDED_ZEROS = Driver.MESA
    """`x * 0` and `0 / x` are taken for 0, `x + 0` for `x` and `0 - x` for `-x`, whatever `x` is.

    A product over a window that is padded with 0 and holds an infinity gives 0 for NaN. Every float operand that the
    compiler could find to be 0 is hidden.
    """

    BYTE_CHOICES = Driver.MESA
    """`?:` on bytes may end the process, as it does in an `int8` division of bools. `select` serves."""

    INEXACT_DOUBLES = Driver.MESA
    """With `RUSTICL_FEATURES=fp64`, `exp`, `sin`, `cos`, `pow` and `fmod` of doubles miss OpenCL's bounds.

    The device counts as having no doubles, and a source that has them does not build.
    """

    NO_CPU_KERNELS = Driver.MESA
    """`__builtin_prefetch` ends the process, and a packed load from local memory rounds its address down.

    A source for a CPU does not build, and a size-generic one uses neither.
    """

    GLOBAL_LOCAL_MEMORY = Driver.MESA
    """Local memory is reported as global on every device. It is taken for fast on every GPU but Mali."""

    NO_PREFETCHES = Driver.OCLGRIND
    """It cannot run `__builtin_prefetch`. Kernels are built with `NO_CACHE_HINTS`."""

    OPTIMISED_VECTORS = Driver.OCLGRIND
    """Optimised vector code gives wrong values and false races. Kernels are built without optimisation."""

    # Nothing asks for the rest: the code that suits every driver is already clear of them, and has to stay so.

    LOOP_FROM_THREAD_INDEX = Driver.NVIDIA
    """The compiler may crash on a loop that starts at a thread's index in its row. Such loops count trips from 0."""

    CONSTANT_WORDS = Driver.MESA
    """A vector of reinterpreted constants ends the process, as it does Oclgrind. Each word gets a variable first."""

    HALVED_VECTORS = Driver.INTEL
    """With AVX-512, a vector of sixteen 8-byte lanes may get its ninth in place of its tenth, if the rest are unused.

    No vector is larger than the largest register.
    """

    SHARED_LOCAL_ARRAYS = Driver.POCL
    """All work-groups may share one local array, if it is passed to a function. Such functions are inlined."""

    UNDEFINED_ABS = Driver.POCL
    """`abs` of the least integer is undefined. Magnitudes are computed from the sign."""


#: These change how a device is described or how it builds, or only save time there, and would harm another driver.
_OF_THE_DEVICE = frozenset(
    {Quirk.GLOBAL_LOCAL_MEMORY, Quirk.NO_PREFETCHES, Quirk.OPTIMISED_VECTORS, Quirk.SLOW_COSINE, Quirk.SLOW_ZEROS}
)
#: What a source must allow for if it may meet any driver.
PORTABLE = frozenset(Quirk) - _OF_THE_DEVICE


@cache
def quirks_of(driver: Driver | None) -> frozenset[Quirk]:
    """None stands for an unknown driver."""
    return PORTABLE if driver is None else frozenset(quirk for quirk in Quirk if quirk.driver is driver)
