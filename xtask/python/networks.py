"""Networks with seeded random weights, for the benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from torch import nn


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


def silu_block(inputs: int, outputs: int, stride: int = 1) -> Any:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.SiLU())


class Detector(nn.Module):  # type: ignore[misc]
    """Two scales, an upsampled join, and non-maximum suppression."""

    def __init__(self) -> None:
        super().__init__()
        widths = [(3, 16, 2), (16, 32, 2), (32, 32, 1), (32, 64, 2)]
        self.fine = nn.Sequential(*(silu_block(*block) for block in widths))
        self.coarse = nn.Sequential(silu_block(64, 128, 2), silu_block(128, 128), nn.Upsample(scale_factor=2))
        self.head = nn.Sequential(silu_block(192, 64), nn.Conv2d(64, 84, 1))

    def forward(self, x: Any) -> tuple[Any, Any]:
        fine = self.fine(x)
        rows = self.head(torch.cat([fine, self.coarse(fine)], 1)).flatten(2)[0].T.sigmoid()
        centres = rows[:, :2] * 640
        sides = rows[:, 2:4] * 100
        boxes = torch.cat([centres - sides / 2, centres + sides / 2], 1)
        scores = rows[:, 4:].max(1).values
        kept = torchvision.ops.nms(boxes, scores, 0.5)[:100]
        return boxes[kept], scores[kept]


class Spotter(nn.Module):  # type: ignore[misc]
    """A streaming keyword spotter, with an LSTM's hidden and cell values as inputs and outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv1d(40, 64, 3, padding=1)
        self.lstm = nn.LSTM(64, 128, 2, batch_first=True)
        self.head = nn.Linear(128, 12)

    def forward(self, x: Any, h: Any, c: Any) -> tuple[Any, ...]:
        steps, state = self.lstm(self.conv(x).relu().transpose(1, 2), (h, c))
        return self.head(steps[:, -1]).softmax(-1), *state


@dataclass
class Network:
    build: Callable[[], Any]
    inputs: dict[str, tuple[int, ...]] = field(default_factory=lambda: {"x": (1, 3, 224, 224)})
    outputs: tuple[str, ...] = ("y",)
    dynamic_axes: dict[str, dict[int, str]] | None = None

    def export(self, target: Path) -> None:
        torch.manual_seed(0)
        model = self.build().train()
        examples = tuple(torch.randn(shape) for shape in self.inputs.values())
        # The statistics of one real batch keep the activations of random weights at a usual scale.
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1.0
        with torch.no_grad():
            model(*examples)
        names = {"input_names": list(self.inputs), "output_names": list(self.outputs)}
        torch.onnx.export(
            model.eval(), examples, target, opset_version=17, dynamo=False, dynamic_axes=self.dynamic_axes, **names
        )


def any_size(build: Callable[[], Any]) -> Network:
    return Network(build, {"x": (1, 3, 128, 128)}, dynamic_axes={"x": {2: "height", 3: "width"}})


NETWORKS = {
    "mobilenetv2": Network(torchvision.models.mobilenet_v2),
    "efficientnet": Network(torchvision.models.efficientnet_b0),
    "vit": Network(partial(timm.create_model, "vit_small_patch16_224")),
    "unet": any_size(UNet),
    "upscaler": any_size(upscaler),
    "dilated": any_size(dilated),
    "detector": Network(Detector, {"x": (1, 3, 640, 640)}, ("boxes", "scores")),
    "spotter": Network(Spotter, {"x": (1, 40, 8), "h": (2, 1, 128), "c": (2, 1, 128)}, ("y", "next_h", "next_c")),
}
