"""Where each element of a model's array lies in a frame: the INPUT region, then the OUTPUT region."""

import numpy as np
from numpy.typing import NDArray

from cnp.graph.boundary import Placement
from cnp.microcode.commands import Region
from cnp.program.executable import Executable

Places = NDArray[np.int64]  # the last axis holds a byte offset and a channel


def element_places(placement: Placement, executable: Executable) -> Places:
    """Channels are numbered through all the placement's tensors in turn."""
    starts = {Region.INPUT: 0, Region.OUTPUT: executable.region_sizes[Region.INPUT]}
    places, first_channel = [], 0
    for name, shape in placement.tensors.items():
        port = executable.ports[name]
        slots = port.unblocked(np.arange(port.size // port.element_bytes)).ravel()
        channels = np.broadcast_to(first_channel + np.arange(shape.channels), shape).ravel()
        places.append(
            np.stack([starts[port.region] + port.offset + slots * port.element_bytes, channels], -1)
        )
        first_channel += shape.channels
    return np.concatenate(places)[placement.offsets]


def split_by_axis(places: Places) -> list[Places]:
    """A short table for each axis, whose sum gives `places`; or one long table, if there are none such."""
    shape, flat = places.shape[:-1], places.reshape(-1, 2)
    tables, total = [flat[:1]], flat[0]
    for axis, size in enumerate(shape):
        tables.append(np.moveaxis(places, axis, 0).reshape(size, -1, 2)[:, 0] - flat[0])
        total = total[..., None, :] + tables[-1]
    if not np.array_equal(total, places):
        return [flat]
    return [tables[0], *(table for table in tables if len(table) > 1)]
