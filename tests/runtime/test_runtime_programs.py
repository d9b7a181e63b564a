"""Scalars, temporaries, position checks and work-group limits."""

import dataclasses

import numpy as np
import pytest
from runtime_kit import call, launch, numbers, same

from kgen import errors, runtime
from kgen.program import Layout, Program, Spec
from kgen.runtime import kernels

SPEC = Spec(4, "u4")
DENSE = [Layout.dense((4,))] * 3
PLACES = [np.array, runtime.to_device]


def program(*launches, **fields):
    return Program("test", (SPEC,), (SPEC,), (1,), fields.pop("temporaries", ()), launches, **fields)


@pytest.mark.parametrize("place", PLACES)
def test_scalars_and_temporaries(place):
    def values(given):
        if given["k"] < 0:
            raise errors.BoundsError("k is negative")
        return [given["k"]]

    steps = launch("s2 = s0 + k0;", (4,), DENSE, (0, 2), scalars=1), launch("s1 = 2 * s2;", (4,), DENSE, (1, 2))
    runner = runtime.program_runner(
        program(*steps, temporaries=(SPEC,), scalar_types=(SPEC.dtype,), scalar_values=values)
    )
    source, out = place(numbers(4)), place(numbers(4))
    for k in (1, 5, 9):
        same(runner([source], [out], {"k": k})[0], 2 * (numbers(4) + k))
    with pytest.raises(errors.BoundsError):
        runner([source], [out], {"k": -1})
    same(out, 2 * (numbers(4) + 9))


@pytest.mark.parametrize("place", PLACES)
def test_a_failed_check_writes_nothing_and_is_forgotten(place):
    checked = program(
        launch("s1 = s0;", (4,), DENSE, (0, 1)),
        temporaries=(Spec((), "i4"),),
        checks=(launch("if (s0 == 9) p2[o2] = 1;", (4,), DENSE, (0, 2)),),
        fault_slot=2,
    )
    runner, out = runtime.program_runner(checked), place(numbers(4))
    for shift in (1, 2):
        call(runner, place(numbers(4) + shift), out=out)
        with pytest.raises(runtime.PositionFault):
            call(runner, place(numbers(4) + 7), out=out)
        same(out, numbers(4) + shift)


def test_a_kernel_that_allows_small_groups_is_lowered_again(monkeypatch):
    build, sizes = kernels.build_kernel, []

    def build_hungry(*arguments):
        kernel = build(*arguments)
        kernel.get_work_group_info = lambda *_: 3
        return kernel

    def lower(target, layouts):
        sizes.append(min(target.max_group_size, 4))
        return program(launch("s1 = s0;", (4,), layouts, (0, 1), local=sizes[-1]))

    monkeypatch.setattr(kernels, "_kernels", {})
    monkeypatch.setattr(kernels, "build_kernel", build_hungry)
    same(call(runtime.Runner(lower, (SPEC,), (SPEC,), (1,), ("a", "b")), numbers(4)), numbers(4))
    assert sizes == [4, 2]
    with pytest.raises(errors.DeviceError, match="larger work-groups"):
        runtime.run_program(program(launch("s1 = s0;", (4,), DENSE, (0, 1), local=4)), [numbers(4)])


def test_macros_select_the_binary():
    step = launch("s1 = VALUE;", (4,), DENSE, (0, 1))
    for value in (3, 4):
        (result,) = runtime.run_program(program(dataclasses.replace(step, macros={"VALUE": value})), [numbers(4)])
        assert result.tolist() == [value] * 4


def test_a_failed_build_keeps_its_log_out_of_the_message():
    with pytest.raises(errors.DeviceError, match="bug in kgen") as caught:
        runtime.run_program(program(launch("s1 = nonesuch;", (4,), DENSE, (0, 1))), [numbers(4)])
    assert "nonesuch" not in str(caught.value)
    assert "nonesuch" in caught.value.__cause__.__notes__[0]
