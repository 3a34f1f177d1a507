"""Writes TensorFlow Lite files, and runs them in TensorFlow Lite Micro's interpreter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray
from tflite_micro.python.tflite_micro import runtime

Array = NDArray[Any]


@dataclass(frozen=True)
class Steps:
    scales: Sequence[float]
    zero: int = 0
    axis: int = 0


class Writer:
    """Collects tensors and operators, a subgraph at a time."""

    def __init__(self) -> None:
        self.model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
        self.start_subgraph()

    def start_subgraph(self) -> None:
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    def tensor(self, name: str, shape: Sequence[int], dtype: str, steps: Steps | None = None) -> int:
        tensor = schema.TensorT(name=f"{name}_{len(self.graph.tensors)}", shape=list(shape))
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if steps:
            zeros = [steps.zero] * len(steps.scales)
            tensor.quantization = schema.QuantizationParametersT(
                scale=list(steps.scales), zeroPoint=zeros, quantizedDimension=steps.axis
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def weight(self, elements: Array, steps: Steps | None = None) -> int:
        index = self.tensor("weight", elements.shape, elements.dtype.name, steps)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(elements.tobytes(), np.uint8)))
        return index

    def integers(self, numbers: Any) -> int:
        return self.weight(np.array(numbers, np.int32))

    def operator(self, op: str, inputs: list[int], outputs: list[int], options: str = "", **fields: Any) -> None:
        code = getattr(schema.BuiltinOperator, op)
        codes = self.model.operatorCodes
        if all(known.builtinCode != code for known in codes):
            codes.append(schema.OperatorCodeT(builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
        kind = [known.builtinCode for known in codes].index(code)
        operator = schema.OperatorT(opcodeIndex=kind, inputs=inputs, outputs=outputs)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self.graph.operators.append(operator)

    def finish(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


class Micro:
    """The reference interpreter, with tensors by name."""

    def __init__(self, file: bytes) -> None:
        graph = schema.ModelT.InitFromPackedBuf(file, 0).subgraphs[0]
        self.inputs = [graph.tensors[index].name.decode() for index in graph.inputs]
        self.outputs = [graph.tensors[index].name.decode() for index in graph.outputs]
        self.interpreter = runtime.Interpreter.from_bytes(file, arena_size=32 << 20)

    def random_inputs(self, random: np.random.Generator) -> dict[str, Array]:
        inputs = {}
        for place, name in enumerate(self.inputs):
            details = self.interpreter.get_input_details(place)
            dtype = np.dtype(details["dtype"])
            if dtype.kind == "f":
                inputs[name] = random.standard_normal(details["shape"]).astype(dtype)
            else:
                inputs[name] = random.integers(0, 256, details["shape"]).astype(dtype)
        return inputs

    def run(self, inputs: dict[str, Array]) -> dict[str, Array]:
        for place, name in enumerate(self.inputs):
            self.interpreter.set_input(inputs[name], place)
        self.interpreter.invoke()
        return {name: self.interpreter.get_output(place) for place, name in enumerate(self.outputs)}
