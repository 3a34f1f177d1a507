"""The benchmark's cases: a model, its inputs and its options. Run alone, it lists the models that cases need."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from runtimes import OnnxRuntime, Tensors

PARTS = ("key", "value")
GPT2_CACHE = [f"{layer}.{part}" for layer in range(6) for part in PARTS]


@dataclass
class Case:
    model: str
    inputs: Callable[[], Tensors]
    repeat: int
    """The runs of a round. With at least three, the median is never the first, which touches fresh pages."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """The dimensions, for a peer that makes its own inputs."""
    options: list[str] = field(default_factory=list)
    tolerance: float = 1e-4
    """The most that an element may differ from ONNX Runtime's, over the output's largest."""
    least_cosine: float | None = None
    """Replaces `tolerance` where one rounding of a quantised activation changes many later ones."""
    length_tolerance: float | None = None
    """Replaces both for a waveform that is chaotic: the most that its length may differ, as a share."""
    compared: Callable[[Tensors], Tensors] = dict
    """The part of ONNX Runtime's outputs that ours must equal."""
    prompt: Callable[[], Tensors] | None = None
    """The inputs of an earlier run, whose cache replaces that of `inputs`. Quantising a random one is chaotic."""

    def feed(self, folder: Path) -> Tensors:
        if self.prompt is None:
            return self.inputs()
        outputs = OnnxRuntime(self.path(folder), 1).run(self.prompt())
        caches = {name: output for name, output in outputs.items() if name.startswith("present")}
        return {**self.inputs(), **{name.replace("present", "past_key_values"): caches[name] for name in caches}}

    def path(self, folder: Path) -> Path:
        return folder / f"{self.model}.onnx"


def normal(shapes: Mapping[str, Sequence[int]]) -> Tensors:
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def noise(*shape: int) -> Callable[[], Tensors]:
    return partial(normal, {"x": shape})


def sentences(batch: int, length: int) -> Tensors:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    mask = np.ones_like(ids)
    mask[1::2, length // 2 + 1 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def encoder(model: str, batch: int, length: int, repeat: int) -> Case:
    return Case(model, partial(sentences, batch, length), repeat, {"batch_size": batch, "sequence_length": length})


def classifier(model: str, repeat: int) -> Case:
    return Case(model, noise(1, 3, 224, 224), repeat)


def picture(model: str, height: int, width: int, repeat: int) -> Case:
    return Case(model, noise(1, 3, height, width), repeat, {"height": height, "width": width})


def quantised(case: Case) -> Case:
    case.least_cosine = 0.98
    return case


def halved(case: Case) -> Case:
    case.tolerance = 1e-2
    return case


def gpt2_step(past: int) -> Case:
    def inputs() -> Tensors:
        cache = normal({f"past.{slot}": (1, 12, past, 64) for slot in GPT2_CACHE})
        return {"input_ids": np.array([[464]]), "attention_mask": np.ones((1, past + 1), np.int64), **cache}

    options = ["--state=past.*=present.*", "--dim=seq=1", f"--max=past={past}", f"--max=total={past + 1}"]
    return Case("distilgpt2", inputs, 11, {"seq": 1, "past": past, "total": past + 1}, options)


def chat_inputs(model: str, past: int, new: int) -> Tensors:
    slots = [f"past_key_values.{layer}.{part}" for layer in range(30) for part in PARTS]
    inputs = {
        "input_ids": np.random.default_rng(0).integers(1000, 30000, (1, new)),
        "attention_mask": np.ones((1, past + new), np.int64),
        **normal(dict.fromkeys(slots, (1, 3, past, 64))),
    }
    if "genai" not in model:
        inputs["position_ids"] = np.arange(past, past + new)[None]
    return inputs


def chat(model: str, past: int, new: int, repeat: int) -> Case:
    """`new` tokens after `past`. The cache has room for just those, so that each repeat takes the same step."""
    options = ["--state=past_key_values.*=present.*", f"--max=past_sequence_length={max(past, 1)}"]
    case = Case(model, partial(chat_inputs, model, past, new), repeat, options=options)
    if past:
        case.prompt = partial(chat_inputs, model, 0, past)
    if new > 1:
        case.options.append("--take=logits[:,-1:]")
    case.compared = lambda outputs: {"logits": outputs["logits"][:, -1:]}
    return case


def whisper_step(past: int) -> Case:
    def inputs() -> Tensors:
        lengths = {"decoder": past, "encoder": 1500}
        cache = {
            f"past_key_values.{layer}.{side}.{part}": (1, 6, length, 64)
            for layer in range(4)
            for side, length in lengths.items()
            for part in PARTS
        }
        tensors = normal({"encoder_hidden_states": (1, 1500, 384), **cache})
        return {"input_ids": np.array([[440]]), "use_cache_branch": np.array([True]), **tensors}

    options = ["--state=past_key_values.*=present.*", f"--max=past_decoder_sequence_length={past}"]
    case = Case("whisper/decoder_model_merged", inputs, 21, options=options)
    # ONNX Runtime returns the encoder's caches empty, where a state keeps them.
    case.compared = lambda outputs: {name: output for name, output in outputs.items() if output.size}
    return case


def piper(phonemes: int, samples: int, repeat: int) -> Case:
    def inputs() -> Tensors:
        # Piper puts a blank between letters.
        ids = np.random.default_rng(0).integers(14, 39, (1, phonemes)) * (np.arange(phonemes) % 2)
        # The scales are of the noise, the length and the durations' noise.
        return {"input": ids, "input_lengths": np.array([phonemes]), "scales": np.array([0, 1, 0], np.float32)}

    return Case("piper", inputs, repeat, options=[f"--max=output:3={samples}"], tolerance=1e-3)


def kokoro(model: str, tokens: int, samples: int, drift: float) -> Case:
    def inputs() -> Tensors:
        ids = np.random.default_rng(0).integers(43, 69, (1, tokens))
        style = normal({"style": (1, 256)})["style"] / 10
        return {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}

    return Case(model, inputs, 3, options=[f"--max=waveform:1={samples}"], length_tolerance=drift)


MODELS = {
    "minilm-1x8": encoder("minilm", 1, 8, 101),
    "minilm-1x128": encoder("minilm", 1, 128, 11),
    "minilm-8x256": encoder("minilm", 8, 256, 3),
    "minilm-o2-1x128": encoder("minilm_o2", 1, 128, 11),
    "minilm-o2-8x256": encoder("minilm_o2", 8, 256, 3),
    "minilm-f16": halved(encoder("minilm_f16", 1, 128, 11)),
    "minilm-int8": quantised(encoder("minilm_q8", 1, 128, 11)),
    "minilm-int8-8x256": quantised(encoder("minilm_q8", 8, 256, 3)),
    "resnet18": classifier("resnet18", 11),
    "resnet50": classifier("resnet50", 5),
    "mobilenetv2": classifier("mobilenetv2", 21),
    "mobilenetv2-qdq": quantised(classifier("mobilenetv2_qdq", 21)),
    "mobilenetv2-qop": quantised(classifier("mobilenetv2_qop", 21)),
    "efficientnet": classifier("efficientnet", 11),
    "vit": classifier("vit", 5),
    "unet-128": picture("unet", 128, 128, 11),
    "unet": picture("unet", 512, 512, 3),
    "upscaler-96": picture("upscaler", 96, 96, 21),
    "upscaler": picture("upscaler", 540, 960, 3),
    "dilated": picture("dilated", 256, 256, 3),
    "detector": Case("detector", noise(1, 3, 640, 640), 3),
    "spotter": Case("spotter", partial(normal, {"x": (1, 40, 8), "h": (2, 1, 128), "c": (2, 1, 128)}), 1001),
    "piper-16": piper(16, 33075, 3),
    "piper": piper(80, 110250, 3),
    "kokoro": kokoro("kokoro", 30, 39000, 0),
    # Quantising moves the predicted durations, in ONNX Runtime too.
    "kokoro-q8": kokoro("kokoro_q8", 30, 40200, 0.1),
    "whisper-encoder": Case("whisper_encoder", noise(1, 80, 3000), 3),
    "whisper-decoder": whisper_step(223),
    "distilgpt2": gpt2_step(511),
    "smollm2-step": chat("smollm2/model", 511, 1, 7),
    "smollm2-prompt": chat("smollm2/model", 0, 256, 3),
    "smollm2-int8-step": quantised(chat("smollm2_int8", 511, 1, 11)),
    "smollm2-int8-prompt": quantised(chat("smollm2_int8", 0, 128, 3)),
    "smollm2-q4-step": quantised(chat("smollm2_q4", 511, 1, 7)),
    "smollm2-q4-prompt": quantised(chat("smollm2_q4", 0, 128, 3)),
    "smollm2-genai-step": quantised(chat("smollm2_genai/model", 511, 1, 11)),
    "smollm2-genai-prompt": quantised(chat("smollm2_genai/model", 0, 128, 3)),
}

# The cases that are no row of the table, with the models that they need.
OTHERS = {"bounded": "minilm", "int8-accuracy": "minilm_q8", "generate": "distilgpt2", "loop": None, "branches": None}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    needs = {name: case.model for name, case in MODELS.items()} | OTHERS
    for name in parser.parse_args().cases or needs:
        if name not in needs:
            parser.error(f"`{name}` is none of the cases: {', '.join(needs)}")
        print(needs[name] or "")


if __name__ == "__main__":
    main()
