import numpy as np
import onnx
import pytest

from octfluid.methods.model import import_onnxruntime
from octfluid.training.first_layers import read_in_blocks


def one_convolution(channels, size, stride):
    """With whole numbers for weights, so that the order of the sums cannot matter."""
    pad = (size - 1) // 2
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        layer (float[1, {channels}, rows, columns] picture) => (float[1, 5, r, c] features) {{
            features = Conv <strides = [{stride}, {stride}], pads = {[pad] * 4}> (picture, kernels)
        }}""")
    kernels = np.random.default_rng(0).integers(-64, 64, (5, channels, size, size))
    model.graph.initializer.append(onnx.numpy_helper.from_array(kernels.astype("f4"), "kernels"))
    return model


def run(model, picture):
    session = import_onnxruntime().InferenceSession(model.SerializeToString())
    return session.run(None, {"picture": picture})[0]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("size", [3, 4, 7])
def test_a_layer_that_reads_blocks_gives_the_same_sums(channels, size):
    model = one_convolution(channels, size, stride=2)
    picture = np.random.default_rng(1).integers(0, 256, (1, channels, 32, 64)).astype("f4")
    before = run(model, picture)
    read_in_blocks(model.graph)
    assert model.graph.initializer[0].dims[1] == 4 * channels
    assert np.array_equal(run(model, picture), before)


@pytest.mark.parametrize(("channels", "stride"), [(4, 2), (1, 1)])
def test_other_layers_are_left_alone(channels, stride):
    model = one_convolution(channels, 3, stride)
    read_in_blocks(model.graph)
    assert model == one_convolution(channels, 3, stride)
