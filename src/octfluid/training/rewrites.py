"""Two changes to an ONNX graph that keep its answers, and make it quicker in 8 bits."""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper

CHANNELS_AT_ONCE = 4
BLOCK = 2  # pixels on a side


def read_in_blocks(graph: onnx.GraphProto) -> None:
    """Make each convolution of stride 2 on few channels into one of stride 1 on blocks.

    An 8-bit instruction multiplies and adds four channels at once, and the layers that read the
    picture have fewer. As they move two pixels at a step, they can instead read each block of 2 × 2
    pixels as one pixel with four times the channels. That takes under half the time.

    Parameters
    ----------
    graph : onnx.GraphProto
        In floats, and for pictures of an even size. It is changed in place.
    """
    weights = {tensor.name: tensor for tensor in graph.initializer}

    def rewrite(convolution: onnx.NodeProto) -> list[onnx.NodeProto]:
        kernels = weights[convolution.input[1]]
        strides = helper.get_node_attr_value(convolution, "strides")
        if strides != [BLOCK, BLOCK] or kernels.dims[1] >= CHANNELS_AT_ONCE:
            return [convolution]
        in_blocks = _in_blocks(numpy_helper.to_array(kernels))
        kernels.CopyFrom(numpy_helper.from_array(in_blocks, kernels.name))
        name, (picture, *parameters) = convolution.name, convolution.input
        margins, padded, blocks = (f"{name}/{step}" for step in ("margins", "padded", "blocks"))
        top, left, bottom, right = helper.get_node_attr_value(convolution, "pads")
        return [
            _constant(margins, [0, 0, top, left, 0, 0, bottom, right]),
            helper.make_node("Pad", [picture, margins], [padded], padded),
            helper.make_node("SpaceToDepth", [padded], [blocks], blocks, blocksize=BLOCK),
            helper.make_node("Conv", [blocks, *parameters], convolution.output, name),
        ]

    _replace_nodes(graph, "Conv", rewrite)


def enlarge_by_channel(graph: onnx.GraphProto) -> None:
    """Make each nearest-neighbour enlargement treat the channels as separate pictures.

    ONNX Runtime otherwise keeps a pixel's channels side by side there, and has no quick way to
    enlarge that layout.

    Parameters
    ----------
    graph : onnx.GraphProto
        For one picture at a time. It is changed in place.
    """

    def rewrite(resize: onnx.NodeProto) -> list[onnx.NodeProto]:
        if helper.get_node_attr_value(resize, "mode") != b"nearest":
            return [resize]
        small, large = resize.input[0], resize.output[0]
        resize.input[0], resize.output[0] = f"{resize.name}/small", f"{resize.name}/large"
        # In a shape, 0 keeps an axis's length, and -1 takes what is left.
        return [
            *_reshape(small, resize.input[0], [-1, 1, 0, 0]),
            resize,
            *_reshape(resize.output[0], large, [1, -1, 0, 0]),
        ]

    _replace_nodes(graph, "Resize", rewrite)


def _replace_nodes(
    graph: onnx.GraphProto, kind: str, rewrite: Callable[[onnx.NodeProto], list[onnx.NodeProto]]
) -> None:
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        nodes += rewrite(node) if node.op_type == kind else [node]
    del graph.node[:]
    graph.node.extend(nodes)


def _constant(name: str, values: list[int]) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value_ints=values)


def _reshape(source: str, target: str, shape: list[int]) -> list[onnx.NodeProto]:
    reshape = helper.make_node(
        "Reshape", [source, f"{target}/shape"], [target], f"{target}/Reshape"
    )
    return [_constant(f"{target}/shape", shape), reshape]


def _in_blocks(kernels: np.ndarray) -> np.ndarray:
    """Square kernels, filled with zeros to whole blocks and ordered as by SpaceToDepth."""
    outputs, inputs, size, _ = kernels.shape
    filled = np.pad(kernels, [(0, 0), (0, 0), (0, size % BLOCK), (0, size % BLOCK)])
    blocks = filled.shape[-1] // BLOCK
    split = filled.reshape(outputs, inputs, blocks, BLOCK, blocks, BLOCK)
    # The new channels run by row in the block, then by column in it, then by old channel.
    return split.transpose(0, 3, 5, 1, 2, 4).reshape(outputs, -1, blocks, blocks)
