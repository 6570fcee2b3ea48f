"""`cnp report`"""

from argparse import Namespace

import cnp
from cnp.cli.text import print_facts, speed
from cnp.tools.report.page import make_report


def main(options: Namespace) -> None:
    report = make_report(cnp.load(options.program), options.data, options.model, options.program.name)
    report.save(options.output)
    if options.trace:
        report.save_trace(options.trace)
    slowest, cycles = max(report.layers, key=lambda layer: layer.cycles), report.timeline.cycles
    print_facts(
        {
            "Measured": speed(report.program, cycles),
            "Slowest": f"{slowest.name}: {slowest.cycles / cycles:.0%} of the cycles, bound by "
            + slowest.bound.name.lower(),
            "Page": str(options.output),
        }
    )
    if not report.exact:
        raise cnp.CnpError("the RTL differs from the reference; `cnp verify` finds where")
