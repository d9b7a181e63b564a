"""Code generation: from a nest and its plan to OpenCL C.

`render` picks the emitter for the kernel kind. The stream and row kernels serve every target; `cpu` has the staged
kernel and `gpu` the tile kernel. Each writes loops around the vectorizer, which is in `vector`.
"""

from kgen.codegen.render import render
