"""Exports published models of other families than the benchmarks', and compares Tenure with ONNX Runtime on them."""

import argparse
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel

from runtimes import MIB, OnnxRuntime, relative_error, run_tenure

TOLERANCE = 1e-4


@dataclass
class Family:
    name: str
    shapes: dict[str, tuple[int, ...]]
    dynamo: bool
    options: dict[str, Any] = field(default_factory=dict)


# Both of PyTorch's exporters, since they spell the same layers differently.
FAMILIES = [
    Family("facebook/dinov2-small", {"pixel_values": (1, 3, 224, 224)}, dynamo=False),
    Family(
        "openai/whisper-tiny",
        {"input_features": (1, 80, 3000), "decoder_input_ids": (1, 8)},
        dynamo=True,
        options={"use_cache": False},
    ),
    Family("facebook/wav2vec2-base-960h", {"input_values": (1, 16000)}, dynamo=False),
]


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, family: Family) -> None:
        super().__init__()
        self.family, self.model = family, AutoModel.from_pretrained(family.name)

    def forward(self, *inputs: Any) -> Any:
        return self.model(**dict(zip(self.family.shapes, inputs, strict=True)), **self.family.options)[0]


def compare(family: Family, tenure: Path, model: Path) -> float:
    random = np.random.default_rng(0)
    inputs: dict[str, Any] = {
        name: random.integers(0, 999, shape) if name.endswith("ids") else random.standard_normal(shape, np.float32)
        for name, shape in family.shapes.items()
    }
    examples = tuple(map(torch.from_numpy, inputs.values()))
    torch.onnx.export(
        FirstOutput(family).eval(), examples, model, input_names=list(inputs), dynamo=family.dynamo, verbose=False
    )
    run = run_tenure(tenure, model, inputs, [])
    error = relative_error(run.outputs, OnnxRuntime(model, 1).run(inputs))
    arena, unplanned = run.report["arena_bytes"] / MIB, run.report["dynamic_peak_bytes"]
    print(f"{family.name}: within {error:.0e}, in {arena:.2f} MiB, and {unplanned} bytes outside the plan", flush=True)
    return error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tenure", type=Path)
    tenure = parser.parse_args().tenure
    with tempfile.TemporaryDirectory() as folder:
        errors = [compare(family, tenure, Path(folder, "model.onnx")) for family in FAMILIES]
    if not all(error <= TOLERANCE for error in errors):
        sys.exit("error: a model differs from ONNX Runtime")


if __name__ == "__main__":
    main()
