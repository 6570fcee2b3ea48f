"""`cnp read`"""

from argparse import Namespace

from cnp.apps.handwriting import read_digits
from cnp.cli.scenes import deliver, picture_paths, setup_from
from cnp.data.progress import with_progress
from cnp.data.samples import require_images


def main(options: Namespace) -> None:
    images = require_images(options.images) if options.images else []
    paths, setup = picture_paths(options.pictures, images), setup_from(options)
    lines = with_progress(paths, len(paths), "image")
    deliver((read_digits(image, setup) for image in lines), paths, options)
