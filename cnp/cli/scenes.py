"""What `cnp detect`, `cnp read` and `cnp label` share: where they run, and how results are handed over."""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from cnp.apps.scene import Scene
from cnp.apps.setup import Setup
from cnp.cli.text import print_facts, print_table, speed
from cnp.data.writing import check_output, picture_bytes, picture_format, write_folder, write_whole
from cnp.microcode.errors import CnpError


def setup_from(options: Namespace) -> Setup:
    return Setup(
        target=options.target, state_bits=options.state_bits, backend=options.backend, device=options.device
    )


def picture_paths(output: Path, images: Sequence[Path]) -> list[Path]:
    """Checked before the work. `output` is the picture of one image, or a folder for several."""
    if len(images) <= 1 and output.suffix and not output.is_dir():
        picture_format(output)
        check_output(output)
        return [output]
    if output.is_file() or (output.suffix and not output.is_dir()):
        raise CnpError(f"cannot write {len(images)} picture(s) into {output}; name a folder")
    paths = [output / f"{image.stem}.png" for image in images] or [output / "picture.png"]
    name, count = Counter(paths).most_common(1)[0]
    if count > 1:
        raise CnpError(f"{count} images would all be drawn to {name}; rename them, or give them separately")
    for path in filter(Path.exists, paths):
        check_output(path)
    return paths


def deliver(scenes: Sequence[Scene], paths: Sequence[Path], options: Namespace) -> None:
    pictures = {
        path.name: picture_bytes(scene.picture(), path) for scene, path in zip(scenes, paths, strict=True)
    }
    if paths == [options.pictures]:
        write_whole(options.pictures, pictures[options.pictures.name])
    else:
        write_folder(options.pictures, pictures)
    if options.json:
        records = [_record(scene) | {"picture": path} for scene, path in zip(scenes, paths, strict=True)]
        print(json.dumps({"images": records}, default=str))
        return
    rows = (
        (scene.path or "the demo's", path, scene.summary()) for scene, path in zip(scenes, paths, strict=True)
    )
    print_table(("Image", "Picture", "Found"), rows)
    for program in dict.fromkeys(scene.program for scene in scenes):
        own = [scene for scene in scenes if scene.program is program]
        how = "Measured" if "cycles" in own[0].counters else "Predicted"
        print()
        print_facts(
            {
                "Program": f"{len(program.graph.layers)} layers on {program.target}, {len(own)} image(s)",
                "On the host": ", ".join(program.boundary.host_ops) or "no nodes",
                how: speed(program, fmean(scene.cycles for scene in own), "frame"),
            }
        )


def _record(scene: Scene) -> dict[str, object]:
    return {
        "image": scene.path,
        **scene.findings(),
        "saturated": scene.counters["saturated"],
        "cycles" if "cycles" in scene.counters else "predicted_cycles": scene.cycles,
        "frames_per_second": scene.frames_per_second,
    }
