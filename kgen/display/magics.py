"""The IPython extension: `%%kgen`, and errors without a traceback through kgen."""

from __future__ import annotations

import ast
import keyword
import re
import traceback
from types import TracebackType
from typing import Any

from IPython.core.magic import no_var_expand
from IPython.display import display

from kgen.display import failures
from kgen.errors import Error, NotationError
from kgen.jit import Op, op

_USAGE = "The first line is `%%kgen name`, then optionally `fill=` and sizes, as in `%%kgen spread fill=-1 S=2`."


def load(shell: Any) -> None:
    def kgen(line: str, cell: str) -> Op:
        """Defines an op from the index map in the cell: `%%kgen name [fill=0] [SIZE=2 ...]`."""
        name, keywords = _header(line, shell.user_ns)
        shell.user_ns[name] = made = op(cell, name=name, **keywords)
        return made

    # Braces and dollar signs in the first line are not IPython's to expand.
    shell.register_magic_function(no_var_expand(kgen), "cell")
    if Error not in shell.custom_exceptions:
        shell.kgen_replaced = others, handle_other = shell.custom_exceptions, shell.CustomTB

        def handle(shell: Any, kind: type, error: BaseException, trace: TracebackType, tb_offset: Any = None) -> Any:
            if isinstance(error, Error):
                return _report(shell, error, trace)
            return handle_other(kind, error, trace, tb_offset)

        shell.set_custom_exc((*others, Error), handle)


def unload(shell: Any) -> None:
    shell.magics_manager.magics["cell"].pop("kgen", None)
    if Error in shell.custom_exceptions:
        shell.custom_exceptions, shell.CustomTB = shell.kgen_replaced


def _header(line: str, namespace: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    words = re.sub(r"\s*=\s*", "=", line.partition("#")[0])
    name, *settings = re.sub(r",(?=\s|$|\w+=)", " ", words).split() or [""]
    if not name.isidentifier() or keyword.iskeyword(name) or name == "kgen":
        raise NotationError(f"`{name}` cannot name an op" if name else "the op needs a name", advice=_USAGE)
    keywords = {}
    for setting in settings:
        key, _, text = setting.partition("=")
        try:
            if key == "name" or not key.isidentifier():
                raise ValueError(key)
            keywords[key] = namespace[text] if text in namespace else _number(text)
        except (ValueError, SyntaxError):
            raise NotationError(f"`{setting}` does not give a number or a variable to a name", advice=_USAGE) from None
    return name, keywords


def _number(text: str) -> Any:
    return float(text) if text.lstrip("+-") in ("inf", "nan") else ast.literal_eval(text)


def _report(shell: Any, error: Error, trace: TracebackType) -> None:
    """Shows the last line that ran in a cell, the message and the counterexample. The cell still fails."""
    lines = [failures.marked_up(error)]
    for frame in reversed(traceback.extract_tb(trace)):
        if cell := shell.compile.format_code_name(frame.filename):
            if frame.line and "run_cell_magic(" not in frame.line:
                lines.insert(0, f"{' '.join(cell)}, line {frame.lineno}: {frame.line}")
            break
    shell._showtraceback(type(error), error, lines)
    if error.example is not None:
        display(error.show())
