"""`cnp detect`"""

from argparse import Namespace

from cnp.apps.detection import Detector
from cnp.cli.compile import preprocessing_from
from cnp.cli.options import given
from cnp.cli.scenes import deliver, picture_paths, setup_from
from cnp.data.samples import require_images


def main(options: Namespace) -> None:
    images = require_images(options.images)
    paths = picture_paths(options.pictures, images)
    settings = given(options, "plane", "threshold", "step", "smallest", "window")
    detector = Detector(
        options.model, preprocessing=preprocessing_from(options), output=options.scores, **settings
    )
    deliver(detector.stream(images, setup_from(options)), paths, options)
