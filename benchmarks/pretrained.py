"""Published weights from which the encoders start. These are the project's only downloads."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from octfluid.training.network import NeutrosophicNet

RESNET = "timm/resnet18.a1_in1k"
CONVNEXT = "timm/convnext_atto.d2_in1k"
COLOURS = 3


def load_published(module, name):
    """Fill a module whose layers have the published names. Kernels for colour are made grey."""
    published, state = load_file(hf_hub_download(name, "model.safetensors")), {}
    for key, ours in module.state_dict().items():
        theirs = published[key]
        if theirs.ndim == 4 and theirs.shape[1] == COLOURS:
            theirs = theirs.sum(1)
        state[key] = theirs.view(ours.shape)
    module.load_state_dict(state)


def pretrained_network():
    """A new network of the kind that ships. Its first layers keep their ImageNet weights."""
    network = NeutrosophicNet()
    load_published(network.encoder, RESNET)
    network.encoder.fix_first_layers()
    return network
