"""The first three stages of ResNet-18, which start from weights learnt on ImageNet.

He et al., "Deep residual learning for image recognition", CVPR 2016. The layers have the names
that the published weights use.
"""

from torch import Tensor, nn

WIDTHS = (64, 128, 256)  # at a quarter, an eighth and a sixteenth of the input's resolution
# A B-scan's grey, 0 in the vitreous and 1 in the brightest layers, as ImageNet's standard scores.
GREY_MEAN, GREY_SPREAD = 0.4, 0.3


class Block(nn.Module):
    """ResNet's basic block. One that widens also halves the resolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu()))
        return (self.downsample(features) + change).relu()


class Encoder(nn.Module):
    """ResNet-18 for one grey channel.

    The stem and the first stage are never trained. They find edges and textures, which need no
    change, and learning them would take a third of each step.
    """

    def __init__(self) -> None:
        super().__init__()
        first, second, third = WIDTHS
        self.conv1 = nn.Conv2d(1, first, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(first)
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = nn.Sequential(Block(first, first), Block(first, first))
        self.layer2 = nn.Sequential(Block(first, second), Block(second, second))
        self.layer3 = nn.Sequential(Block(second, third), Block(third, third))
        for part in self.fixed_parts():
            part.requires_grad_(False)

    def textures(self, grey: Tensor) -> Tensor:
        """The fixed features, at a quarter of the resolution."""
        standard = (grey - GREY_MEAN) / GREY_SPREAD
        return self.layer1(self.pool(self.bn1(self.conv1(standard))).relu())

    def train(self, mode: bool = True) -> "Encoder":
        """Switch mode, but keep ImageNet's statistics in the fixed parts."""
        super().train(mode)
        for part in self.fixed_parts():
            part.eval()
        return self

    def fixed_parts(self) -> list[nn.Module]:
        """The layers that keep their ImageNet weights."""
        return [self.conv1, self.bn1, self.layer1]
