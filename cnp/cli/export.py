"""`cnp export`"""

import re
from argparse import Namespace

import cnp
from cnp.data.generated import write_generated
from cnp.runtime.upgrade import up_to_date
from cnp.tools.export import c_files


def main(options: Namespace) -> None:
    network = cnp.load(options.program)
    if options.no_tail:
        network = network.without_tail()
    name = options.name or re.sub(r"[^A-Za-z0-9]+", "_", options.program.stem)
    program = network.program if options.as_compiled else up_to_date(network.program)
    print(*write_generated(options.folder, c_files(program, name), options.force), sep="\n")
