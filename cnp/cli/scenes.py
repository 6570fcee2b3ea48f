"""What `cnp detect`, `cnp read` and `cnp label` share: where they run, and how results are handed over."""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, zip_longest
from operator import attrgetter
from pathlib import Path
from statistics import fmean

from cnp.apps.scene import Scene
from cnp.apps.setup import Setup
from cnp.cli.text import print_facts, print_table, speed
from cnp.data.writing import check_output, picture_bytes, picture_format, write_folder, write_whole
from cnp.microcode.errors import CnpError
from cnp.program.program import Program

Pictures = dict[Path | None, Path]  # where each image is drawn; None is the demo's


def setup_from(options: Namespace) -> Setup:
    return Setup(
        target=options.target, state_bits=options.state_bits, backend=options.backend, device=options.device
    )


def picture_paths(output: Path, images: Sequence[Path]) -> Pictures:
    """Checked before the work. `output` is the picture of one image, or a folder for several."""
    if len(images) <= 1 and output.suffix and not output.is_dir():
        picture_format(output)
        check_output(output)
        return {images[0] if images else None: output}
    if output.is_file() or (output.suffix and not output.is_dir()):
        raise CnpError(f"cannot write {len(images)} picture(s) into {output}; name a folder")
    paths = [output / f"{image.stem}.png" for image in images] or [output / "picture.png"]
    name, count = Counter(paths).most_common(1)[0]
    if count > 1:
        raise CnpError(f"{count} images would all be drawn to {name}; rename them, or give them separately")
    for path in filter(Path.exists, paths):
        check_output(path)
    return dict(zip_longest(images, paths))


def deliver(scenes: Iterable[Scene], paths: Pictures, options: Namespace) -> None:
    """Each scene is drawn as it comes, and only its words are kept. Those of a program come together."""
    records, rows, facts = {}, {}, []

    def pictures() -> Iterator[tuple[str, bytes]]:
        for program, own in groupby(scenes, attrgetter("program")):
            cycles = []
            for scene in own:
                path = paths[scene.path]
                records[path] = _record(scene) | {"picture": path}
                rows[path] = (scene.path or "the demo's", path, scene.summary())
                cycles.append(scene.cycles)
                yield path.name, picture_bytes(scene.picture(), path)
            facts.append(_facts(program, cycles, "Measured" if "cycles" in scene.counters else "Predicted"))

    if options.pictures in paths.values():
        ((_, content),) = pictures()
        write_whole(options.pictures, content)
    else:
        write_folder(options.pictures, pictures())
    if options.json:
        print(json.dumps({"images": [records[path] for path in paths.values()]}, default=str))
        return
    print_table(("Image", "Picture", "Found"), (rows[path] for path in paths.values()))
    for each in facts:
        print()
        print_facts(each)


def _facts(program: Program, cycles: Sequence[int], how: str) -> dict[str, str]:
    return {
        "Program": f"{len(program.graph.layers)} layers on {program.target}, {len(cycles)} image(s)",
        "On the host": ", ".join(program.boundary.host_ops) or "no nodes",
        how: speed(program, fmean(cycles), "frame"),
    }


def _record(scene: Scene) -> dict[str, object]:
    return {
        "image": scene.path,
        **scene.findings(),
        "saturated": scene.counters["saturated"],
        "cycles" if "cycles" in scene.counters else "predicted_cycles": scene.cycles,
        "frames_per_second": scene.frames_per_second,
    }
