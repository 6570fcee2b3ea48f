"""The tables that give each element's place."""

from functools import reduce

import numpy as np

from cnp.tools.export.places import split_by_axis


def summed(tables):
    return reduce(lambda total, table: (total[:, None] + table).reshape(-1, 2), tables)


def test_a_blocked_layout_takes_a_short_table_for_each_axis():
    _, channel, row, column = np.indices((1, 6, 20, 30))
    places = np.stack([512 + ((row * 2 + channel // 4) * 30 + column) * 4 + channel % 4, channel], -1)
    tables = split_by_axis(places)
    assert [len(table) for table in tables] == [1, 6, 20, 30]
    np.testing.assert_array_equal(summed(tables), places.reshape(-1, 2))


def test_any_other_order_takes_one_long_table():
    places = np.random.default_rng(0).permutation(48).reshape(4, 6, 2)
    np.testing.assert_array_equal(summed(split_by_axis(places)), places.reshape(-1, 2))


def test_a_scalar():
    assert summed(split_by_axis(np.array([8, 1]))).tolist() == [[8, 1]]
