"""Rewrite a graph's first layers, so that in 8 bits they take under half the time.

An 8-bit instruction multiplies and adds four channels at once, and the layers that read the picture
have fewer. As they move two pixels at a step, they can instead read each block of 2 × 2 pixels as
one pixel with four times the channels. The sums are the very same.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

CHANNELS_AT_ONCE = 4
BLOCK = 2  # pixels on a side


def read_in_blocks(graph: onnx.GraphProto) -> None:
    """Make each convolution of stride 2 on few channels into one of stride 1 on blocks.

    Parameters
    ----------
    graph : onnx.GraphProto
        In floats, and for pictures of an even size. It is changed in place.
    """
    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        if node.op_type == "Conv" and _setting(node, "strides") == [BLOCK, BLOCK]:
            kernels = weights[node.input[1]]
            if kernels.dims[1] < CHANNELS_AT_ONCE:
                nodes += _rewrite(node, kernels)
                continue
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)


def _setting(node: onnx.NodeProto, name: str) -> list[int]:
    return helper.get_node_attr_value(node, name)


def _rewrite(convolution: onnx.NodeProto, kernels: onnx.TensorProto) -> list[onnx.NodeProto]:
    """Rearrange a convolution's kernels, and give the nodes that take its place."""
    in_blocks = _in_blocks(numpy_helper.to_array(kernels))
    kernels.CopyFrom(numpy_helper.from_array(in_blocks, kernels.name))
    name, (picture, *weights) = convolution.name, convolution.input
    margins, padded, blocks = (f"{name}/{step}" for step in ("margins", "padded", "blocks"))
    top, left, bottom, right = _setting(convolution, "pads")
    return [
        helper.make_node(
            "Constant", [], [margins], value_ints=[0, 0, top, left, 0, 0, bottom, right]
        ),
        helper.make_node("Pad", [picture, margins], [padded], padded),
        helper.make_node("SpaceToDepth", [padded], [blocks], blocks, blocksize=BLOCK),
        helper.make_node("Conv", [blocks, *weights], convolution.output, name),
    ]


def _in_blocks(kernels: np.ndarray) -> np.ndarray:
    """Square kernels, filled with zeros to whole blocks and ordered as by SpaceToDepth."""
    outputs, inputs, size, _ = kernels.shape
    filled = np.pad(kernels, [(0, 0), (0, 0), (0, size % BLOCK), (0, size % BLOCK)])
    blocks = filled.shape[-1] // BLOCK
    split = filled.reshape(outputs, inputs, blocks, BLOCK, blocks, BLOCK)
    # The new channels run by row in the block, then by column in it, then by old channel.
    return split.transpose(0, 3, 5, 1, 2, 4).reshape(outputs, -1, blocks, blocks)
