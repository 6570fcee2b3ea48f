"""Seeded graphs of mixed operators, so that views, copies and fusions meet in ways that nobody planned."""

import pytest

from cnp.compiler.importer import ModelError
from cnp.tools.verify.models import random_model


@pytest.mark.parametrize("seeds", [range(300), pytest.param(range(300, 6000), marks=pytest.mark.slow)])
def test_random_graphs_agree_with_onnxruntime(imported, seeds):
    for seed in seeds:
        try:
            imported(*random_model(seed)).agrees(1e-3)
        except ModelError as error:
            assert "computes nothing" in str(error), f"seed {seed}"  # a slice kept only padding
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
