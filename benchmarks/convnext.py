"""The encoder of the shipped model's second teacher. Its layers have their published names."""

import torch
from pretrained import CONVNEXT, load_published
from torch import nn
from torch.nn import functional

from octfluid.training.encoder import Encoder, Levels

EPSILON = 1e-6  # of the layer normalisation
SKIPPED_SHARE = 0.1  # of the crops skip a block in training (stochastic depth)


class ChannelNorm(nn.LayerNorm):
    def forward(self, features):
        return super().forward(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ConvNextBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, EPSILON)
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)}
        )
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, features):
        mixed = self.norm(self.conv_dw(features).permute(0, 2, 3, 1))
        change = self.mlp.fc2(functional.gelu(self.mlp.fc1(mixed))).permute(0, 3, 1, 2)
        kept = functional.dropout(change.new_ones(len(change)), SKIPPED_SHARE, self.training)
        weight = self.gamma[:, None, None] * kept[:, None, None, None]
        return features + change * weight.to(change.dtype)


class ConvNextStage(nn.Module):
    def __init__(self, inputs, width, depth):
        super().__init__()
        halving = [ChannelNorm(inputs, EPSILON), nn.Conv2d(inputs, width, 2, 2)]
        self.downsample = nn.Sequential(*halving if inputs != width else [])
        self.blocks = nn.Sequential(*(ConvNextBlock(width) for _ in range(depth)))

    def forward(self, features):
        return self.blocks(self.downsample(features))


class ConvNext(Encoder):
    """Three stages of ConvNeXt-Atto, the first fixed. Liu et al., "A ConvNet for the 2020s"."""

    widths = (40, 80, 160)
    depths = (2, 2, 6)

    def __init__(self):
        super().__init__()
        first, second, _ = self.widths
        self.stem = nn.Sequential(nn.Conv2d(1, first, 4, 4), ChannelNorm(first, EPSILON))
        sizes = zip((first, first, second), self.widths, self.depths, strict=True)
        self.stages = nn.ModuleList(ConvNextStage(*size) for size in sizes)
        load_published(self, CONVNEXT)
        self.stem.requires_grad_(False)
        self.stages[0].requires_grad_(False)

    def forward(self, grey, detail):
        quarter = self.stages[0](self.stem(grey).to(detail.dtype)) + detail
        eighth = self.stages[1](quarter)
        return Levels(quarter, eighth, self.stages[2](eighth))
