import numpy as np

from cnp.data.spool import Spool
from cnp.data.writing import write_arrays


def test_rows_give_the_same_file_as_whole_arrays(tmp_path):
    arrays = {"file": np.arange(24.0).reshape(2, 3, 4).T, "a/é:0": np.arange(4) > 1, "none": np.zeros((0, 6))}
    with Spool(tmp_path / "rows.npz") as spool:
        for part in (slice(0, 1), slice(1, 1), slice(1, 4)):
            spool.append({name: array[part] for name, array in arrays.items()})
        assert not any(tmp_path.iterdir())
        spool.save()
    write_arrays(tmp_path / "whole.npz", arrays)
    assert (tmp_path / "rows.npz").read_bytes() == (tmp_path / "whole.npz").read_bytes()
