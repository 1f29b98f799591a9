"""A new network whose encoder starts from ImageNet. This is the project's only download."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from octfluid.training.network import NeutrosophicNet

RESNET = "timm/resnet18.a1_in1k"


def pretrained_network():
    network = NeutrosophicNet()
    weights = load_file(hf_hub_download(RESNET, "model.safetensors"))
    weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True)  # red, green and blue
    network.encoder.load_state_dict({name: weights[name] for name in network.encoder.state_dict()})
    return network
