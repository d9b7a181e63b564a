"""Makes the PTX of NVIDIA's OpenCL compiler fit for CUDA's launcher. NVIDIA does not document this; see `probe`."""

from __future__ import annotations

import re

from kgen.errors import DeviceError

# OpenCL's launcher passes its state in `%envreg` registers, and CUDA's does not. They hold the first group and the
# global offset along each axis, the number of groups along each, and the number of axes. Kernels ask for that last
# only to get a small number that no compiler can see, and so a 1 that is known only at the launch stands for it.
_LAUNCH_STATE = ("0",) * 6 + ("%nctaid.x", "%nctaid.y", "%nctaid.z", "%ntid.z")
_GATE_PARAMETERS = """
	.param .u64 gate_flag,
	.param .u64 gate_report,
	.param .u32 gate_number,"""
_GATE = """
	{
	.reg .u64 address;
	.reg .u32 word;
	.reg .pred is_shut;
	ld.param.u64 address, [gate_flag];
	ld.global.u32 word, [address];
	setp.ne.u32 is_shut, word, 0;
	@is_shut ld.param.u64 address, [gate_report];
	@is_shut ld.param.u32 word, [gate_number];
	@is_shut st.global.u32 [address], word;
	@is_shut ret;
	}"""


def for_cuda(binary: bytes) -> str:
    """The PTX of an OpenCL program, with what only OpenCL's launcher provides replaced."""

    def state(register: re.Match[str]) -> str:
        if int(register[1]) >= len(_LAUNCH_STATE):
            raise DeviceError(f"NVIDIA's OpenCL compiler has used {register[0]}, which kgen cannot give under CUDA")
        return _LAUNCH_STATE[int(register[1])]

    ptx = binary.rstrip(b"\0").decode("latin-1").replace(", texmode_independent", "")
    return re.sub(r"%envreg(\d+)", state, ptx)


def gated(ptx: str, name: str) -> str:
    """The kernel with three more arguments in front: the addresses of a flag and of a report, and a number.

    If the flag is set, the kernel writes the number to the report, and nothing else.
    """
    heading = rf"(\.entry\s+{re.escape(name)}\s*\()([^{{]*\{{)"
    ptx, count = re.subn(heading, lambda found: found[1] + _GATE_PARAMETERS + found[2] + _GATE, ptx)
    if count != 1:
        raise DeviceError(f"NVIDIA's OpenCL compiler has not given PTX for `{name}`")
    return ptx
