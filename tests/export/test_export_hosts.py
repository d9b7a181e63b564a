"""Exported ops in C and C++ programs, against NumPy, and their sources under clang and Oclgrind."""

import itertools
import subprocess

import numpy as np
import pytest
from export_cases import CASES, prepare, prepared
from export_kit import Host, HostCall, Placed, noise, run, tool

import kgen
from kgen import ops

SCALE = kgen.op("out[i] = in[i] * (s / 3)")
OTHERS = {
    "tuned": (1, "args.scalar_gain = numbers[0]"),
    "tuned_sums": (1, ""),
    "acl_pad": (1, ""),
    "softmax": (1, ""),
    "scale": (1, "args.scalar_s = numbers[0]"),
    "append": (2, "args.scalar_pos = (int64_t)numbers[0]"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    for name, case in CASES.items():
        case.op.export(folder, *case.inputs, name=name, **case.params)
    prepare.export(folder, "1x6x40x3:uint8", gain=1.0, name="tuned", target="gpu")
    kgen.op("out[] += in[i]").export(folder, "300000:int32", name="tuned_sums", target="cpu")
    ops.pad.export(folder, "HxW", pad_width=1, name="acl_pad", abi="acl")
    ops.softmax.export(folder, "HxW:float32", name="softmax")
    SCALE.with_options(vec_size=1).export(folder, name="scale")
    kgen.op("pos: int32; cache: inout; cache[pos + i] = new[i]").export(folder, name="append")
    return folder


@pytest.fixture(scope="module")
def hosts(folder):
    listed = {name: (len(case.shapes[0]), case.set_up) for name, case in CASES.items()} | OTHERS
    return {language: Host(folder, listed, language) for language in ("c", "c++")}


def core_calls(rng, most_elements=10**6):
    """Each call, with the buffers that it should leave and the outputs that it should infer."""
    for name, case in CASES.items():
        for (types, vec_size), shapes, layout in itertools.product(
            case.builds, case.shapes, ("dense", "padded", "spread")
        ):
            if np.prod(shapes[0]) > most_elements:
                continue
            types = [types] * len(shapes) if isinstance(types, str) else types
            arrays = [noise(rng, shape, dtype) for shape, dtype in zip(shapes, types)]
            wanted = case.numpy(*arrays)
            tensors = [
                Placed(rng, array, layout) for array in (*arrays, *[np.zeros_like(wanted)] * (not case.in_place))
            ]
            buffers = [*(tensor.bytes for tensor in tensors[:-1]), tensors[-1].holding(wanted)]
            inferred = [] if case.in_place else [(wanted.dtype.name, wanted.shape)]
            yield HostCall(name, tensors, vec_size, numbers=case.numbers(*shapes)), buffers, inferred


def check(host, expected, **options):
    calls, buffers, inferred = zip(*expected)
    for call, wanted, outputs, reply in zip(calls, buffers, inferred, host(calls, **options)):
        about = f"{call.op} on {[(tensor.dtype.name, tensor.shape, tensor.strides) for tensor in call.tensors]}"
        assert (reply.code, reply.inferred) == ("ok", outputs), f"{about}: {reply.message}"
        assert all(map(np.array_equal, reply.buffers, wanted)), about


def one_call(rng, op, array, wanted, layout="dense", **options):
    tensors = [Placed(rng, array, layout), Placed(rng, np.zeros_like(wanted), layout)]
    buffers = [tensors[0].bytes, tensors[1].holding(wanted)]
    return HostCall(op, tensors, **options), buffers, [(wanted.dtype.name, wanted.shape)]


def other_forms(rng):
    image, row, plane = noise(rng, (1, 6, 40, 3), "uint8"), noise(rng, 300000, "int32"), noise(rng, (5, 21), "int8")
    quantization = dict.fromkeys((0, 1), (0.5, -7))
    yield one_call(rng, "tuned", image, prepared(image), numbers=(57.3, 0))
    yield one_call(rng, "acl_pad", plane, np.pad(plane, 1, constant_values=-7), "padded", quantization=quantization)
    yield one_call(rng, "acl_pad", plane, np.pad(plane, 1), "padded", vec_size=8, fixed_width=True)
    yield one_call(rng, "softmax", np.zeros((3, 32), "float32"), np.full((3, 32), 1 / 32, "float32"), vec_size=4)
    yield one_call(rng, "tuned_sums", row, np.asarray(row.sum()))


@pytest.mark.parametrize("language", ["c", "c++"])
def test_core_operators_match_numpy_and_touch_no_padding(hosts, language):
    check(hosts[language], core_calls(np.random.default_rng(len(language))))


def test_tuned_acl_and_quantized_forms_and_temporaries(hosts):
    check(hosts["c"], other_forms(np.random.default_rng(2)))


def test_scalars_are_rounded_as_numpy_rounds_them(hosts):
    rng = np.random.default_rng(3)
    numbers = [
        *rng.standard_normal(20) * 10.0 ** rng.integers(-9, 6, 20),
        3 * 65520,
        3 * (1 + 2**-11),
        3 * 2**-25,
        -0.0,
    ]
    with np.errstate(over="ignore"):
        calls = [
            one_call(rng, "scale", np.ones(1, dtype), SCALE.reference(np.ones(1, dtype), s=float(s)), numbers=(s, 0))
            for dtype in ("float16", "bfloat16")
            for s in numbers
        ]
    check(hosts["c"], calls)


def test_sources_run_clean_under_oclgrind(hosts):
    rng = np.random.default_rng(4)
    calls = [*core_calls(rng, most_elements=2000), *itertools.islice(other_forms(rng), 4)]
    check(hosts["c"], calls, under=(tool("oclgrind"), "--data-races", "--check-api"))
    assert hosts["c"].log == ""


def test_the_header_refuses_bad_calls_and_writes_nothing(hosts):
    rng = np.random.default_rng(5)

    def call(op, *tensors, **options):
        return HostCall(op, [Placed(rng, np.ones(*t)) if type(t) is tuple else t for t in tensors], **options)

    def changed(shape, dtype, /, **fields):
        placed = Placed(rng, np.ones(shape, dtype))
        vars(placed).update(fields)
        return placed

    small, large = ((2, 3), "uint8"), ((4, 5), "uint8")
    floats, longer = ((2, 3), "float32"), ((4, 5), "float32")
    images = [((1, 1, 3, 3), "uint16"), ((1, 1, 3, 2), "uint16"), ((1, 2, 3, 3), "uint16")]
    wrong = [
        ("shape", "x: the tensor has the wrong number", call("acl_pad", ((2,), "uint8"), large)),
        ("shape", "out: the shape does not fit", call("acl_pad", small, small)),
        ("shape", "an extent must be", call("acl_pad", changed(*small, shape=(-1, 3)), large)),
        ("shape", "% 2 == 0", call("depth_concat", *images)),
        ("shape", "H*W == P", call("col2im", ((1, 6, 1), "int8"), ((1, 1, 2, 2), "int8"), numbers=(2, 2))),
        ("shape", "written inside axis 0", call("append", ((2,), "int8"), ((5,), "int8"), numbers=(4, 0))),
        ("too large", "too large", call("upsample", changed((1,) * 4, "int8", shape=(2**31 - 1,) * 4), small)),
        ("type", "not exported for the types", call("softmax", small, small)),
        ("type", "out: the output does not have", call("acl_pad", small, longer)),
        ("quantization", "one zero point", call("acl_pad", small, large, quantization={0: (1, 3), 1: (1, 4)})),
        ("quantization", "does not fit", call("acl_pad", small, large, quantization={0: (1, 256), 1: (1, 256)})),
        ("quantization", "hold integers", call("acl_pad", floats, longer, quantization={0: (1, 0), 1: (1, 0)})),
        ("quantization", "takes no scale", call("scale", ((2,), "int8"), ((2,), "float32"), quantization={0: (1, 0)})),
        ("layout", "multiple of the element", call("acl_pad", changed(*floats, strides=[14, 4]), longer)),
        ("layout", "out of the range", call("acl_pad", changed(*small, strides=[-3, 1], offset=3), large)),
        ("layout", "share memory", call("acl_pad", small, changed(*large, strides=[4, 1]))),
        ("layout", "misaligned", call("tuned_sums", changed(300000, "int32", offset=2), ((), "int64"))),
        ("buffer", "out: the tensor reaches outside", call("acl_pad", small, changed(*large, offset=1), vec_size=1)),
        ("option", "vector size", call("acl_pad", small, large, vec_size=5)),
    ]
    for (code, words, bad), reply in zip(wrong, hosts["c"]([bad for _, _, bad in wrong])):
        assert (reply.code, words in reply.message) == (code, True), reply.message
        assert all(np.array_equal(buffer, tensor.bytes) for buffer, tensor in zip(reply.buffers, bad.tensors))


def test_a_header_is_short(folder):
    for name in CASES:
        lines = (folder / f"{name}.h").read_text().splitlines()
        assert len(lines) <= 200 and max(map(len, lines)) <= 120, name


def clang(*options):
    return tool("clang"), "-cl-std=CL1.2", "-Wall", "-Werror", "-fsyntax-only", *options


def test_the_header_keeps_a_cpus_kernels_from_other_runtimes(tmp_path):
    source = kgen.op("out[] += in[i]").export(tmp_path, "3000:int32", name="total", target="cpu")[0]
    source.write_text(source.read_text() + '#ifdef total_FAST\n#error "it was built"\n#endif\n')
    shared = tmp_path / "kgen-host.h"
    shared.write_text(shared.read_text().replace("Portable Computing Language", "Another platform"))
    call = one_call(np.random.default_rng(0), "total", np.ones(3000, "int32"), np.array(3000, "int64"))
    check(Host(tmp_path, {"total": (1, "")}), [call])


def test_a_source_for_a_cpu_does_not_build_on_mesa(folder):
    (kernel, *_), source = kgen.load(folder / "tuned_sums.json").recipe.fast[0].kernels, folder / "tuned_sums.cl"
    done = subprocess.run(clang(*kernel.options.split(), "-D__SPIRV64__", source), capture_output=True, text=True)
    assert done.returncode and "Mesa does not run" in done.stderr


def test_sources_pass_clang(folder):
    turns = itertools.cycle(
        itertools.product(([], ["-DCPU", "-DLAST_ACCESSED_X=0"], ["-D__NV_CL_C_VERSION=120"]), (1, 2, 3, 4, 8, 16))
    )
    for manifest in sorted(folder.glob("*.json")):
        recipe, source = kgen.load(manifest).recipe, manifest.with_suffix(".cl")
        for kernel in (kernel for fast in recipe.fast for kernel in fast.kernels):
            run(*clang(*kernel.options.split(), source))
        for variant, (extra, size) in zip(recipe.variants * 3, itertools.islice(turns, 5)):
            size = size if size in recipe.vec_sizes else recipe.vec_sizes[0]
            run(*clang(f"-DDATA_TYPE={variant.data_type}", f"-DVEC_SIZE={size}", *extra, source))


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("quantize_symmetric", "-DDATA_TYPE=uchar -DVEC_SIZE=4", "DATA_TYPE must be one of: float, half"),
        ("upsample", "-DVEC_SIZE=4", "DATA_TYPE must be one of"),
        ("upsample", "-DDATA_TYPE=float -DVEC_SIZE=5", "VEC_SIZE must be one of"),
    ],
)
def test_an_unsupported_macro_is_an_error(folder, source, options, words):
    with pytest.raises(AssertionError, match=words):
        run(*clang(*options.split(), folder / f"{source}.cl"))


@pytest.mark.parametrize(
    ("op", "patterns"),
    [
        (kgen.op("out[k, x, y] = in[y, x] + x + y for k < 3"), ["HxW:int32"]),
        (kgen.op("out[x, y] = a[y, x] + b[x] if x > y else 0"), ["HxW:int32", "W:int32"]),
        (kgen.op("out[c, y, x] = in[y, x, c]"), ["Hx30x3:float32"]),
        (kgen.op("out[c, y, x] = in[y, x, c]"), ["HxWx3"]),
        (kgen.op("out[d, c, b, a] = in[a, b, c, d]"), ["3xBxCx7"]),
        (kgen.op("out[x] += in[y, x]"), ["HxW:float32"]),
        (kgen.op(lambda x: ops.resize(x, (37, 101))), ["1x2xHxW:float32"]),
    ],
)
def test_a_cpus_own_ways_pass_clang(tmp_path, op, patterns):
    for abi in ("native", "acl"):
        source, _, manifest = op.with_options(vec_size=16).export(tmp_path, *patterns, name=abi, abi=abi)
        for variant in kgen.load(manifest).recipe.variants[::4]:
            run(*clang(f"-DDATA_TYPE={variant.data_type}", "-DVEC_SIZE=16", "-DCPU", source))
