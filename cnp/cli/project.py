"""`cnp project`"""

import logging
import shlex
from argparse import Namespace

from cnp.boards.project import make_project
from cnp.boards.targets import load_target
from cnp.data.generated import write_generated

log = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    target = load_target(options.target)
    log.info("Generating the project for %s", target.name)
    project = make_project(target)
    print(*write_generated(options.folder, project.files, options.force), sep="\n")
    if " " in str(options.folder.resolve()):
        log.warning("the folder's path has a space, which Vivado handles badly; move it before you build")
    log.info(
        "To build %s:\n  cd %s && %s", project.product, shlex.quote(str(options.folder)), project.command
    )
