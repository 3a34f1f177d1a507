"""Fetch or export the reference models as ONNX files: make_models.py FOLDER NAME..."""

import runpy
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

MINILM = "Xenova/all-MiniLM-L6-v2"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download(repository: str, file: str, target: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), target)


def minilm_f16(target: Path) -> None:
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    download(MINILM, "onnx/model.onnx", target)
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


def network(target: Path) -> None:
    """These have seeded random weights, which take the same memory and time as trained ones."""
    from networks import NETWORKS

    NETWORKS[target.stem].export(target)


def whisper_encoder(target: Path) -> None:
    import torch
    from transformers import WhisperModel

    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    features = torch.randn(1, 80, 3000)
    torch.onnx.export(encoder, (features,), target, input_names=["x"], output_names=["y"], dynamo=False)


def minilm_o2(target: Path) -> None:
    """As ONNX Runtime's optimiser saves it, at what Optimum calls level O2."""
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    download(MINILM, "onnx/model.onnx", target)
    options = FusionOptions("bert")
    options.enable_embed_layer_norm = False
    optimize_model(str(target), "bert", 12, 384, options, opt_level=1).save_model_to_file(str(target))


def optimum(repository: str, task: str, target: Path) -> None:
    from optimum.exporters.onnx import main_export

    main_export(repository, task=task, output=target.with_suffix(""), do_validation=False)


def genai(target: Path) -> None:
    """Four-bit weights, and ONNX Runtime's own attention operators."""
    import onnxruntime_genai

    sys.path.insert(0, str(Path(onnxruntime_genai.__file__).parent / "models"))
    with tempfile.TemporaryDirectory() as cache:
        options = ["-m", SMOLLM2, "-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"]
        sys.argv = ["builder", "-o", str(target.with_suffix("")), "-c", cache, *options]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


def source(name: str, target: Path) -> Path:
    """The model that `target`, which lies in a draft's folder, is derived from. It is made if need be."""
    folder = target.parent.parent
    path = folder / f"{name}.onnx"
    if not path.exists():
        make(folder, name)
    return path


def smollm2_q4(target: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source("smollm2/model", target)), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def smollm2_int8(target: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source("smollm2/model", target), target, per_channel=True, reduce_range=True)


def mobilenetv2_int8(form: str, activations: str, target: Path) -> None:
    import numpy as np
    from onnxruntime import quantization

    class Images(quantization.CalibrationDataReader):  # type: ignore[misc]
        images = iter(np.random.default_rng(1).standard_normal((4, 1, 3, 224, 224), np.float32))

        def get_next(self) -> dict[str, Any] | None:
            return next(({"x": image} for image in self.images), None)

    quantization.quant_pre_process(source("mobilenetv2", target), target, skip_symbolic_shape=True)
    choices = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType[activations]}
    quantization.quantize_static(target, target, Images(), per_channel=True, reduce_range=True, **choices)


NETWORKS = ["mobilenetv2", "efficientnet", "vit", "unet", "upscaler", "dilated", "detector", "spotter"]
MAKERS: dict[str, Callable[[Path], None]] = {
    "minilm": partial(download, MINILM, "onnx/model.onnx"),
    "minilm_q8": partial(download, MINILM, "onnx/model_quantized.onnx"),
    "minilm_f16": minilm_f16,
    "minilm_o2": minilm_o2,
    "piper": partial(download, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": partial(download, KOKORO, "onnx/model.onnx"),
    "kokoro_q8": partial(download, KOKORO, "onnx/model_quantized.onnx"),
    "resnet18": partial(resnet, "resnet18"),
    "resnet50": partial(resnet, "resnet50"),
    "distilgpt2": distilgpt2,
    "whisper_encoder": whisper_encoder,
    "whisper": partial(optimum, "openai/whisper-tiny", "automatic-speech-recognition-with-past"),
    "smollm2": partial(optimum, SMOLLM2, "text-generation-with-past"),
    "smollm2_int8": smollm2_int8,
    "smollm2_q4": smollm2_q4,
    "smollm2_genai": genai,
    "mobilenetv2_qdq": partial(mobilenetv2_int8, "QDQ", "QInt8"),
    "mobilenetv2_qop": partial(mobilenetv2_int8, "QOperator", "QUInt8"),
    **dict.fromkeys(NETWORKS, network),
}


def make(folder: Path, name: str) -> None:
    """The model's own file arrives last, so that its presence means that the model is whole.

    An exporter that writes several models gets a folder, and they are called FOLDER/NAME.
    """
    name = name.split("/")[0]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as draft:
        MAKERS[name](Path(draft) / f"{name}.onnx")
        for file in sorted(Path(draft).iterdir(), reverse=True):
            file.replace(folder / file.name)


if __name__ == "__main__":
    for model_name in sys.argv[2:]:
        make(Path(sys.argv[1]), model_name)
