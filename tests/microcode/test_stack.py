"""A micro-program builds only if its deepest chain of calls fits the sequencer's stack."""

import pytest

from cnp.microcode.build import build_code
from cnp.microcode.commands import STACK_BYTES
from cnp.microcode.stack import StackError

HALF = STACK_BYTES // 2


def function(name, size, then=""):
    body = f"volatile char bytes[{size}]; bytes[PORT[0]] = 1; {then} PORT[1] = bytes[0];"
    return f"__attribute__((noinline)) static void {name}(void) {{ {body} }}\n"


def build(functions, run):
    return build_code(f'#include "cnp.h"\n{functions}void run(void) {{ {run} }}\n')


def test_a_frame_may_fill_the_stack_and_no_more():
    others = 32  # the start-up code has 16 bytes, and the C compiler keeps 16 spare in a large frame
    build(function("full", STACK_BYTES - others), "full();")
    with pytest.raises(StackError, match=r"needs 2,064 bytes of stack \(16 in run, 2,048 in over\).* 2,048;"):
        build(function("over", STACK_BYTES - others + 16), "over();")


def test_frames_add_up_along_calls_and_not_across_them():
    build(function("a", HALF) + function("b", HALF), "a(); b();")
    with pytest.raises(StackError, match=r"1,040 in outer, 1,040 in inner"):
        build(function("inner", HALF) + function("outer", HALF, "inner();"), "outer();")


def test_a_tail_call_gives_up_its_frame_and_is_still_followed():
    jump = "if (PORT[2]) __attribute__((musttail)) return second();"
    build(function("second", HALF) + function("first", HALF, jump), "first();")
    with pytest.raises(StackError, match="in second"):
        build(function("second", STACK_BYTES) + function("first", HALF, jump), "first();")


@pytest.mark.parametrize("after", ["", "PORT[3] = 1;"], ids=["jump", "call"])
def test_a_pointer_may_reach_any_function_whose_address_is_taken(after):
    table = "static void (*const table[])(void) = {small, large};\n"
    table += f"__attribute__((noinline)) static void choose(void) {{ table[PORT[2]](); {after} }}\n"
    build(function("small", 4) + function("large", HALF) + table, "choose();")
    with pytest.raises(StackError, match="in large"):
        build(function("small", 4) + function("large", STACK_BYTES) + table, "choose();")


def test_a_switch_is_no_call():
    cases = "".join(f"case {n}: PORT[{n}] = {n * 77}; PORT[{n + 5}] = 1; break;" for n in range(9))
    table = "static void (*const table[])(void) = {a, b};\n"
    build(function("a", 4, f"switch (PORT[2]) {{ {cases} }}") + function("b", 4) + table, "table[PORT[2]]();")


def test_an_aligned_array_counts_what_it_may_skip():
    with pytest.raises(StackError, match="in run"):
        build("", f"_Alignas({HALF}) volatile char bytes[4]; bytes[PORT[0]] = 1;")


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        (function("f", 4, "if (PORT[2]) f();"), r"recurse \(f calls f\)"),
        (
            "static void f(void);" + function("g", 4, "if (PORT[2]) f();") + function("f", 4, "g();"),
            "f calls g",
        ),
        (function("f", "PORT[2]"), "function f has a stack frame of no fixed size"),
        ('void f(void); __asm__(".text\\nf: ret");', "function f has a stack frame of no fixed size"),
    ],
    ids=["recursion", "mutual recursion", "variable array", "assembly"],
)
def test_a_stack_with_no_bound_is_refused(functions, cause):
    with pytest.raises(StackError, match=cause):
        build(functions, "f();")
