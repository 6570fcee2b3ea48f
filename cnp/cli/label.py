"""`cnp label`"""

from argparse import Namespace

from cnp.apps.regions import stream_regions
from cnp.cli.compile import classes_from, preprocessing_from
from cnp.cli.scenes import deliver, picture_paths, setup_from
from cnp.data.samples import require_images


def main(options: Namespace) -> None:
    images = require_images(options.images)
    paths = picture_paths(options.pictures, images)
    preprocessing, classes = preprocessing_from(options), classes_from(options)
    scenes = stream_regions(options.model, images, setup_from(options), preprocessing, classes)
    deliver(scenes, paths, options)
