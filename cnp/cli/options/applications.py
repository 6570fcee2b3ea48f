"""The options of the applications."""

from argparse import ArgumentParser
from pathlib import Path

from cnp.cli.options import MODEL, add_preprocessing, add_shared, count_type, number_type


def add_detect(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help=f"{MODEL}, that scores a window")
    add_application(parser)
    add = parser.add_argument_group("detection").add_argument
    add("--scores", metavar="NAME", help="the model's output with the scores (default: the first)")
    add("--plane", type=count_type(0), metavar="N", help="the object's channel, if there are several")
    add("--threshold", type=number_type, metavar="X", help="the score that a hit must exceed (default: 0.8)")
    add("--step", type=number_type, metavar="X", help="between the pyramid's levels, 1.1 to 4 (default: 1.5)")
    add("--smallest", type=count_type(0), metavar="PIXELS", help="skip the levels for smaller objects")
    add("--window", type=count_type(1), metavar="PIXELS", help="a box's side (default: the network's)")
    add_preprocessing(parser)


def add_read(parser: ArgumentParser) -> None:
    add_application(parser, images="*")


def add_label(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help=f"{MODEL}, that gives a map of classes")
    add_application(parser)
    add_shared(parser, "--classes")
    add_preprocessing(parser)


def add_application(parser: ArgumentParser, images: str = "+") -> None:
    add = parser.add_argument
    add("images", type=Path, nargs=images, metavar="IMAGE", help="image files, or folders of them")
    where = "a picture, or a folder for several"
    add("-o", "--output", dest="pictures", type=Path, required=True, metavar="OUT", help=where)
    add_shared(parser, "--target --state-bits --backend --device --json")
