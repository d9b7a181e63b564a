"""The statement tree under `Code`, and what is recorded while it is built."""

from kgen.codegen.c.code import Code


def test_scopes_nest_and_an_else_joins_the_scope_before_it():
    code = Code(1, {})
    with code.scope("if (a)"), code.scope():
        code.line("f();")
    with code.otherwise("b"):
        code.declare("int", "n", "1")
    with code.otherwise():
        code.line("g();")
    assert code.take().splitlines() == [
        "if (a) {",
        "    {",
        "        f();",
        "    }",
        "} else if (b) {",
        "    const int n = 1;",
        "} else {",
        "    g();",
        "}",
    ]
    assert code.take() == ""


def test_only_a_value_that_is_superseded_and_unused_is_left_out():
    code = Code(1, {})
    for name in ("dead", "used", "plain"):
        code.declare("int", name, "0")
    code.superseded |= {"dead", "used"}
    code.used.add("used")
    assert code.take().splitlines() == ["const int used = 0;", "const int plain = 0;"]


def test_a_macro_is_recorded_only_where_it_is_asked_for():
    code = Code(1, {})
    code.line(f"{code.macro('MIN', 'MAX', 1)}; /* DIV */")
    assert (code.take(), code.macros) == ("MIN(MAX, 1); /* DIV */", {"MIN"})
