"""Image networks with seeded random weights, for the benchmarks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

ANY_SIZE = {"x": {2: "height", 3: "width"}}


def conv_block(inputs: int, outputs: int, dilation: int = 1, padding: int = 1) -> Any:
    conv = nn.Conv2d(inputs, outputs, 3, padding=padding, dilation=dilation)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


def two_blocks(inputs: int, outputs: int) -> Any:
    return nn.Sequential(conv_block(inputs, outputs), conv_block(outputs, outputs))


class UNet(nn.Module):  # type: ignore[misc]
    """Four levels, of 16 to 128 channels."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(two_blocks(a, b) for a, b in [(3, 16), (16, 32), (32, 64), (64, 128)])
        self.widen = nn.ModuleList(nn.ConvTranspose2d(width, width // 2, 2, 2) for width in (128, 64, 32))
        self.up = nn.ModuleList(two_blocks(width, width // 2) for width in (128, 64, 32))
        self.head = nn.Conv2d(16, 2, 1)

    def forward(self, x: Any) -> Any:
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(torch.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for widen, block in zip(self.widen, self.up, strict=True):
            x = block(torch.cat([skips.pop(), widen(x)], 1))
        return self.head(x)


def upscaler() -> Any:
    """Doubles a picture's size, as ESPCN does."""
    layers = [nn.Conv2d(3, 64, 5, padding=2), nn.Tanh(), nn.Conv2d(64, 32, 3, padding=1), nn.Tanh()]
    return nn.Sequential(*layers, nn.Conv2d(32, 12, 3, padding=1), nn.PixelShuffle(2))


def dilated() -> Any:
    """Unpadded convolutions whose dilation doubles, and a bilinear resize."""
    layers = [conv_block(32 if level else 3, 32, dilation=2**level, padding=0) for level in range(5)]
    return nn.Sequential(*layers, nn.Conv2d(32, 8, 1), nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(8, 1, 3))


def export(build: Callable[[], Any], side: int, target: Path, any_size: bool = False) -> None:
    torch.manual_seed(0)
    model = build().train()
    image = torch.randn(1, 3, side, side)
    # The statistics of one real batch keep the activations of random weights at a usual scale.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model(image)
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": ANY_SIZE if any_size else None}
    torch.onnx.export(model.eval(), (image,), target, opset_version=17, dynamo=False, **names)
