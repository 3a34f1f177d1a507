"""Seeded one-node models, with ONNX Runtime's results.

ONNX's own cases use each operator's newest version, fixed shapes, mostly f32, and operands that are all data. These
vary what that leaves out: the opset, the type, the attributes, symbolic shapes, strides, and constant operands.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import onnx
import onnxruntime

from draw import Draw
from recipes import RECIPES

CASES_PER_RECIPE = 60
OPSETS = (9, 10, 11, 12, 13, 14, 17, 18, 19, 21, 23)


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    runs: Sequence[tuple[Sequence[object], Sequence[object]]]
    relative: float
    absolute: float


def variations() -> Iterator[Case]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    for recipe in RECIPES:
        for seed in range(CASES_PER_RECIPE):
            draw = Draw(f"{recipe.__name__} {seed}", OPSETS)
            recipe(draw)
            model, inputs = draw.model(), list(draw.inputs.values())
            try:
                session = onnxruntime.InferenceSession(model.SerializeToString(), options)
                outputs = session.run(None, draw.inputs)
            except Exception:
                # Recipes draw freely, and ONNX Runtime says which draws are valid and have a kernel.
                continue
            error = 2e-2 if any(tensor.dtype == "float16" for tensor in [*inputs, *outputs]) else 1e-4
            name = f"{draw.nodes[-1].op_type}_{seed}_opset{draw.opset}"
            yield Case(name, model, [(inputs, outputs)], error, error)
