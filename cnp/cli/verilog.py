"""`cnp verilog`"""

import logging
from argparse import Namespace

from cnp.boards.export import verilog_files
from cnp.boards.targets import load_target
from cnp.data.generated import write_generated

log = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    target = load_target(options.target)
    log.info("Generating Verilog for %s", target.name)
    print(*write_generated(options.folder, verilog_files(target), options.force), sep="\n")
