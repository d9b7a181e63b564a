"""What `import kgen` leaves until it is needed. Each test has a new process."""

import subprocess
import sys
import textwrap

import pytest


def run(code):
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_heavy_libraries_wait_until_they_are_needed():
    run("""
        import sys
        import numpy as np
        import kgen
        assert not {"sympy", "islpy", "lark", "jinja2", "rich", "ml_dtypes"} & sys.modules.keys()
        assert set(kgen.__all__) <= set(dir(kgen)) and not hasattr(kgen, "nothing")
        assert kgen.runtime.release_pools
        assert kgen.ops.softmax(np.zeros((1, 2), "float16"), -1).tolist() == [[0.5, 0.5]]
        assert kgen.op("out[i] = int8(in[i] * 2.5)")(np.arange(3)).tolist() == [0, 2, 5]
        assert "ml_dtypes" not in sys.modules
        assert all(getattr(kgen, name) is not None for name in kgen.__all__)
    """)


@pytest.mark.parametrize(
    "made",
    [
        'kgen.op("out[i] = bfloat16(in[i])")(x)',
        'kgen.op(lambda x: x.astype("bfloat16"))(x)',
        'kgen.ops.cast(x, "bfloat16")',
        'kgen.Spec(3, "bfloat16")',
    ],
)
def test_bfloat16_is_known_by_name_before_it_is_loaded(made):
    run(f"""
        import numpy as np
        import kgen
        x = np.ones(3, "float32")
        assert {made}.dtype.name == "bfloat16"
    """)


def test_threads_may_be_the_first_to_use_the_names():
    run("""
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        import kgen
        x = np.arange(3)
        uses = [
            lambda: kgen.ops.flip(x),
            lambda: kgen.op(lambda x: kgen.ops.flip(x))(x),
            lambda: kgen.op("in: [N]; out[i] = in[N - 1 - i]")(x),
        ]
        with ThreadPoolExecutor(6) as threads:
            assert all(result.tolist() == [2, 1, 0] for result in threads.map(lambda use: use(), uses * 2))
    """)
