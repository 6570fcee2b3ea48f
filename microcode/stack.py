"""Finds how deep a micro-program's stack can grow, from the C compiler's assembly and its frame sizes."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from cnp.microcode.commands import STACK_BYTES
from cnp.microcode.errors import CnpError

ENTRY = "_start"


class StackError(CnpError):
    """A micro-program that could overrun the sequencer's stack."""


class Function(NamedTuple):
    frame: int | None  # bytes; None if that is known only when it runs
    calls: set[str]
    tail_calls: set[str]  # before these it gives up its frame


UNKNOWN = Function(None, set(), set())  # one that is written in assembly


def _found(pattern: str, text: str) -> set[str]:
    return set(re.findall(pattern, text, re.MULTILINE))


def read_functions(assembly: str, usage: str) -> dict[str, Function]:
    """`usage` is what `-fstack-usage` writes: a name, a size, and `static` or `dynamic` on each line."""
    frames = dict(re.findall(r"([^:\s]+)\t(\d+)\tstatic$", usage, re.MULTILINE))
    names_and_bodies = re.split(r"^\t\.type\t(\S+),@function$", assembly, flags=re.MULTILINE)[1:]
    bodies = dict(zip(names_and_bodies[::2], names_and_bodies[1::2], strict=True))
    # A call through a pointer may reach any function whose address is taken.
    pointed_at = _found(r"(?:%hi\(|^\t\.word\t)([^\s)+]+)", assembly) & bodies.keys()

    def function(name: str, body: str) -> Function:
        calls = _found(r"^\t(?:call|jal)\t(\S+)", body) | (pointed_at if "\tjalr\t" in body else set())
        tail_calls = _found(r"^\ttail\t(\S+)", body) | (pointed_at if "\tjr\t" in body else set())
        alignment = sum(map(int, _found(r"^\tandi\tsp, sp, -(\d+)", body)))
        return Function(int(frames[name]) + alignment if name in frames else None, calls, tail_calls)

    return {name: function(name, body) for name, body in bodies.items()}


def deepest_calls(functions: dict[str, Function]) -> dict[str, int]:
    """The frames that are on the stack when it is fullest, outermost first."""
    callees: dict[str, set[str]] = {}
    waiting = [ENTRY]
    while waiting:
        if (name := waiting.pop()) not in callees:
            function = functions.get(name, UNKNOWN)
            callees[name] = function.calls | function.tail_calls
            waiting += sorted(callees[name])
    try:
        order = list(TopologicalSorter(callees).static_order())
    except CycleError as error:
        raise StackError(
            f"the micro-program may recurse ({' calls '.join(reversed(error.args[1]))}), so its stack "
            "has no bound; use a loop"
        ) from None
    deepest: dict[str, dict[str, int]] = {}
    for name in order:
        frame, calls, tail_calls = functions.get(name, UNKNOWN)
        if frame is None:
            raise StackError(
                f"the micro-program's function {name} has a stack frame of no fixed size; write it in C, "
                "with arrays of constant length and no alloca"
            )
        chains = [{name: frame}]
        chains += [{name: frame} | deepest[callee] for callee in sorted(calls)]
        chains += [deepest[callee] for callee in sorted(tail_calls)]
        deepest[name] = max(chains, key=lambda chain: sum(chain.values()))
    return deepest[ENTRY]


def check_stack(assembly: str, usage: str) -> None:
    frames = deepest_calls(read_functions(assembly, usage))
    if sum(frames.values()) > STACK_BYTES:
        # The C compiler may have merged `run` into the entry.
        names = {ENTRY: "the start-up code" if "run" in frames else "run"}
        listed = ", ".join(f"{size:,} in {names.get(name, name)}" for name, size in frames.items() if size)
        raise StackError(
            f"the micro-program needs {sum(frames.values()):,} bytes of stack ({listed}), and the sequencer "
            f"has {STACK_BYTES:,}; use smaller arrays, or split long functions and mark the parts noinline"
        )
