"""Fetch or export the reference models as ONNX files: make_models.py FOLDER NAME..."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any


def minilm(file: str, target: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", file), target)


def minilm_f16(target: Path) -> None:
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    minilm("onnx/model.onnx", target)
    onnx.save(convert_float_to_float16(onnx.load(target), keep_io_types=True), target)


def resnet(name: str, target: Path) -> None:
    import timm
    import torch

    model = timm.create_model(f"{name}.a1_in1k", pretrained=True).eval()
    image = torch.randn(1, 3, 224, 224)
    torch.onnx.export(model, (image,), target, input_names=["x"], output_names=["logits"], verbose=False)


def distilgpt2(target: Path) -> None:
    """Export with the key-value cache as inputs `past.*` and outputs `present.*`."""
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    layers = range(6)
    slots = [f"{layer}.{part}" for layer in layers for part in ("key", "value")]

    class WithCache(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

        def forward(self, input_ids: Any, attention_mask: Any, past: list[Any]) -> tuple[Any, ...]:
            cache = DynamicCache()
            for layer in layers:
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            out = self.model(input_ids, attention_mask=attention_mask, past_key_values=cache, use_cache=True)
            return out.logits, *[t for layer in out.past_key_values.layers for t in (layer.keys, layer.values)]

    ids, mask = torch.ones(1, 4, dtype=torch.long), torch.ones(1, 9, dtype=torch.long)
    torch.onnx.export(
        WithCache().eval(),
        (ids, mask, [torch.randn(1, 12, 5, 64) for _ in slots]),
        target,
        input_names=["input_ids", "attention_mask", *[f"past.{slot}" for slot in slots]],
        output_names=["logits", *[f"present.{slot}" for slot in slots]],
        dynamic_shapes=({1: "seq"}, {1: "total"}, [{2: "past"}] * len(slots)),
        verbose=False,
    )


def image_network(name: str, target: Path) -> None:
    """These have seeded random weights, which take the same memory and time as trained ones."""
    import timm
    import torchvision

    import networks

    fixed = {
        "mobilenetv2": torchvision.models.mobilenet_v2,
        "efficientnet": torchvision.models.efficientnet_b0,
        "vit": partial(timm.create_model, "vit_small_patch16_224"),
    }
    if name in fixed:
        networks.export(fixed[name], 224, target)
    else:
        build = {"unet": networks.UNet, "upscaler": networks.upscaler, "dilated": networks.dilated}[name]
        networks.export(build, 128, target, any_size=True)


def whisper_encoder(target: Path) -> None:
    import torch
    from transformers import WhisperModel

    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    features = torch.randn(1, 80, 3000)
    torch.onnx.export(encoder, (features,), target, input_names=["x"], output_names=["y"], dynamo=False)


IMAGE_NETWORKS = ["mobilenetv2", "efficientnet", "vit", "unet", "upscaler", "dilated"]
MAKERS: dict[str, Callable[[Path], None]] = {
    "minilm": partial(minilm, "onnx/model.onnx"),
    "minilm_q8": partial(minilm, "onnx/model_quantized.onnx"),
    "minilm_f16": minilm_f16,
    "resnet18": partial(resnet, "resnet18"),
    "resnet50": partial(resnet, "resnet50"),
    "distilgpt2": distilgpt2,
    "whisper_encoder": whisper_encoder,
    **{name: partial(image_network, name) for name in IMAGE_NETWORKS},
}


def make(folder: Path, name: str) -> None:
    """The model's own file arrives last, so that its presence means that the model is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as draft:
        MAKERS[name](Path(draft) / f"{name}.onnx")
        for file in sorted(Path(draft).iterdir(), reverse=True):
            file.replace(folder / file.name)


if __name__ == "__main__":
    for model_name in sys.argv[2:]:
        make(Path(sys.argv[1]), model_name)
