"""The planner's choices for a list of maps. `make snapshot` runs this file, which writes them to chosen_plans.txt.

Other tests assert what any good plan must do. Which plan wins is recorded only here, to be reviewed as a diff.
"""

from dataclasses import replace
from pathlib import Path

import kgen
from kgen import Spec, ops
from kgen.targets import Target

PATH = Path(__file__).with_name("chosen_plans.txt")

NARROW = Target("narrow CPU", "cpu", 4, 1, 256 << 10, 32)
WIDE = replace(NARROW, name="wide CPU", vector_bytes=64)
GPU = Target("large GPU", "gpu", 100, 1024, 48 << 10, 16)

#: The maps that are not given as text.
FUNCTIONS = {
    "add one": lambda x: x + 1,
    "to float16": lambda x: x.astype("float16"),
    "edge pad": lambda x: ops.pad(x, ((0, 0), (1, 1), (1, 1)), "edge"),
    "pad pixels": lambda x: ops.pad(x, ((0, 0), (0, 1))),
    "upsample": ops.upsample,
    "resize": lambda x: ops.resize(x, (1080, 1920), mode="bilinear"),
    "unfold": lambda x: ops.unfold(x, 3, padding=1),
    "fold": lambda x: ops.fold(x, (28, 28), 3, padding=1),
    "pool pixels": lambda x: ops.max_pool(x, 3, 2, 1, layout="NHWC"),
    "column max": lambda x: ops.max(x, 1),
    "softmax": ops.softmax,
    "embedding": ops.embedding,
}
TRANSPOSE = "out[x, y] = in[y, x]"
SPREAD = "out[2y, 2x] = in[y, x]"
TO_PLANES = "out[c, y, x] = in[y, x, c]"
TO_PIXELS = "out[y, x, c] = in[c, y, x]"
MIRROR = "in: [H, W, C]; out[y, x, c] = in[y, W - 1 - x, c]"
NORMALISE = "out[c, y, x] = float16((in[y, x, c] - 127.5) / 127.5)"
ROW_SUMS = "out[y] += in[y, x]"

#: For each target: a map, then its inputs.
CASES = {
    NARROW: [
        (TRANSPOSE, Spec((3000, 5000), "float32")),
        (TRANSPOSE, Spec((3001, 4999), "float16")),
        (TRANSPOSE, Spec((6000, 5000), "uint8")),
        (TRANSPOSE, Spec((200, 300), "float32")),
        (TRANSPOSE, Spec((4096, 8192), "uint8")),
        (TRANSPOSE, Spec((4096, 5000), "float32")),
        (SPREAD, Spec((3000, 1024), "float32")),
        (TO_PLANES, Spec((3000, 4096, 3), "uint8")),
        (TO_PIXELS, Spec((4, 3000, 4096), "uint8")),
        (MIRROR, Spec((3000, 4000, 3), "uint8")),
        (NORMALISE, Spec((3000, 4096, 3), "uint8")),
        (NORMALISE, Spec((3001, 4000, 3), "uint8")),
        (ROW_SUMS, Spec((4096, 8192), "float32")),
        (ROW_SUMS, Spec((131072, 256), "float32")),
        ("out[a, f, b, e, d, c] = in[a, b, c, d, e, f]", Spec((90, 30, 13, 29, 3, 7), "float32")),
        ("out[b, a, c] = in[a, b, c]", Spec((900, 200, 251), "uint8")),
        ("out[y, x] = a[y, x] + b[x, y]", Spec((6000, 6000), "float32"), Spec((6000, 6000), "float32")),
        ("add one", Spec(1 << 24, "float32")),
        ("edge pad", Spec((3000, 60, 61), "float32")),
        ("pad pixels", Spec((1 << 24, 3), "uint8")),
        ("pool pixels", Spec((64, 128, 128, 64), "float32")),
        ("pool pixels", Spec((64, 128, 128, 64), "uint8")),
        ("column max", Spec((200, 64, 3136), "float32")),
        ("embedding", Spec(8192, "int64"), Spec((50000, 768), "float32")),
    ],
    WIDE: [
        (TO_PIXELS, Spec((3, 3000, 4096), "uint8")),
        ("out[b, a, c] = in[a, b, c]", Spec((900, 8, 1280), "float64")),
        ("out[b, a, d, c] = in[a, b, c, d]", Spec((900, 100, 4, 128), "float16")),
        ("add one", Spec(1 << 24, "float32")),
        ("to float16", Spec(1 << 24, "float32")),
        ("upsample", Spec((9, 64, 128, 128), "float32")),
        ("unfold", Spec((40, 32, 56, 56), "float16")),
        ("fold", Spec((100, 576, 784), "float32")),
        ("fold", Spec((100, 576, 784), "float16")),
        ("pool pixels", Spec((32, 112, 112, 64), "float32")),
        ("column max", Spec((200, 64, 3136), "float32")),
        ("column max", Spec((800, 64, 3136), "uint8")),
        ("column max", Spec((200, 100, 4096), "uint8")),
        ("column max", Spec((2000, 49, 500), "float32")),
    ],
    GPU: [
        (TRANSPOSE, Spec((6144, 10240), "float32")),
        (TRANSPOSE, Spec((6001, 9999), "float32")),
        (TRANSPOSE, Spec((6001, 9999), "float16")),
        (TRANSPOSE, Spec((6144, 10240), "uint8")),
        (SPREAD, Spec((30000, 1024), "float32")),
        (TO_PLANES, Spec((30000, 4096, 3), "uint8")),
        (TO_PIXELS, Spec((3, 30000, 4096), "uint8")),
        (MIRROR, Spec((30000, 4001, 3), "uint8")),
        (NORMALISE, Spec((30000, 4096, 3), "uint8")),
        ("out[y, x] = in[y + 1, x + 3]", Spec((30000, 4100), "uint8")),
        ("out[e, d, c, b, a] = in[a, b, c, d, e]", Spec((5, 7, 9000, 6, 3), "float32")),
        ("out[y, x] = a[y, x] + b[x, y]", Spec((6000, 6000), "float32"), Spec((6000, 6000), "float32")),
        ("edge pad", Spec((30000, 224, 224), "uint8")),
        ("resize", Spec((1, 24, 720, 1280), "float32")),
        ("softmax", Spec((90000, 196), "float32")),
        ("softmax", Spec((90000, 197), "float32")),
    ],
}


def choice(launch):
    plan = launch.plan
    facts = launch.widest | {"ahead": getattr(plan, "ahead", ()), "gather": plan.gather}
    return f"    {plan.label}; " + " ".join(f"{name}={value}" for name, value in facts.items() if value)


def snapshot():
    lines = ["# Written by `make snapshot`: each map's plans, and their widest accesses in bytes."]
    for target, cases in CASES.items():
        for name, *specs in cases:
            inputs = ", ".join(f"{spec.dtype.name}{list(spec.shape)}" for spec in specs)
            program = kgen.op(FUNCTIONS.get(name, name)).lower(*specs, target=target)
            lines += [f"{target.name} | {name} | {inputs}", *map(choice, program.launches)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PATH.write_text(snapshot())
