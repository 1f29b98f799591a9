"""Between the PyTorch network and the one ONNX file that `--model` takes."""

import io
import warnings
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from octfluid.core.atomic import write_atomically
from octfluid.methods.model import MODEL_FORMAT, Prediction, load_model
from octfluid.training.network import NeutrosophicNet, fluid_logit


class _Exported(nn.Module):
    def __init__(self, network: NeutrosophicNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, sets: Tensor) -> tuple[Tensor, ...]:
        heads = self.network(sets)
        tissue, intraretinal, subretinal, detachment = heads.fluid.unbind(1)
        return (
            fluid_logit(heads.fluid),
            subretinal - intraretinal,
            detachment - tissue,
            heads.doubt,
            heads.region[:, :2] - heads.region[:, 1:],
            heads.magnification,
        )


def export_model(
    network: NeutrosophicNet, path: Path, *, name: str, finds_ped: bool, neutrosophic: bool = True
) -> None:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The newer exporter writes source paths into the file.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            _Exported(network).cpu().eval(),
            (torch.zeros(1, 3, 64, 64),),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            do_constant_folding=False,  # keeps batch norm apart, so the file can be fine-tuned
            input_names=["sets"],
            output_names=list(Prediction._fields),
            dynamic_axes={"sets": {2: "rows", 3: "columns"}},
        )
    model = onnx.load_from_string(buffer.getvalue())
    facts = {
        "octfluid_format": MODEL_FORMAT,
        "name": name,
        "finds_ped": str(finds_ped).lower(),
        "input": "neutrosophic" if neutrosophic else "intensity",
    }
    onnx.helper.set_model_props(model, facts)
    write_atomically(path, model.SerializeToString())


def import_network(path: Path) -> NeutrosophicNet:
    load_model(path)  # names the fault of a file that is not ours
    graph = onnx.load(path, load_external_data=False).graph
    tensors = {item.name: torch.tensor(numpy_helper.to_array(item)) for item in graph.initializer}
    for node in graph.node:  # the exporter stores equal tensors once
        if node.op_type == "Identity" and node.input[0] in tensors:
            tensors[node.output[0]] = tensors[node.input[0]]
    network = NeutrosophicNet()
    network.load_state_dict(
        {
            key: value if key.endswith("num_batches_tracked") else tensors[f"network.{key}"]
            for key, value in network.state_dict().items()
        }
    )
    return network
