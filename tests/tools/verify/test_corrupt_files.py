"""Files with a byte changed anywhere give a result or a message, never a traceback."""

import numpy as np
import pytest
from PIL import Image

import cnp
from cnp.compiler.importer import model_inputs, read_onnx
from cnp.compiler.passes import import_model
from cnp.data.samples import read_samples


def corruptions(path, sound, places):
    for place in places:
        for flip in (0x01, 0x84):
            path.write_bytes(sound[:place] + bytes([sound[place] ^ flip]) + sound[place + 1 :])
            yield f"byte {place} ^ {flip:#x}"


def survive(path, sound, places, read):
    crashes, refusals = {}, 0
    for change in corruptions(path, sound, places):
        try:
            read()
        except cnp.CnpError:
            refusals += 1
        except Exception as error:
            crashes[change] = repr(error)
    assert not crashes, "\n".join(f"{change}: {error:.200}" for change, error in crashes.items())
    assert refusals


@pytest.mark.parametrize("step", [5, pytest.param(1, marks=pytest.mark.slow)])
def test_a_model(classifier_file, classifier_inputs, tmp_path, step):
    path, sound = tmp_path / "model.onnx", classifier_file.read_bytes()
    weights = [tensor.raw_data for tensor in read_onnx(classifier_file).graph.initializer]
    numbers = {sound.index(raw) + offset for raw in weights for offset in range(len(raw))}

    def read():
        model = read_onnx(path)
        sample = read_samples(classifier_inputs, model_inputs(model), None)[0]
        import_model(model, {name: values.shape for name, values in sample.items()})

    survive(path, sound, sorted(set(range(len(sound))) - numbers)[::step], read)


@pytest.mark.parametrize(
    "suffix", [".png", ".jpg", ".bmp", ".gif", pytest.param(".tif", marks=pytest.mark.slow)]
)
@pytest.mark.filterwarnings("ignore")
def test_an_image(classifier, tmp_path, suffix):
    path, program = tmp_path / f"image{suffix}", classifier.program
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 10, 3), np.uint8)).save(path)
    sound = path.read_bytes()
    survive(
        path,
        sound,
        range(0, 200, 2),
        lambda: read_samples(path, program.boundary.inputs, program.preprocessing),
    )
