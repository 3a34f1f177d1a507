"""Random choices, and the model that they add up to."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

FLOATS = ("float32", "float32", "float16", "float64")
NUMBERS = (*FLOATS, "int8", "uint8", "int32", "int64")
ANY = (*NUMBERS, "bool", "object")


class Draw(random.Random):
    def __init__(self, seed: str, opsets: Sequence[int]) -> None:
        super().__init__(seed)
        self.opset = self.choice(opsets)
        self.numbers = np.random.default_rng(self.getrandbits(32))
        self.inputs: dict[str, NDArray[Any]] = {}
        self.ports: list[onnx.ValueInfoProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.nodes: list[onnx.NodeProto] = []

    def coin(self) -> bool:
        return self.random() < 0.5

    def integers(self, count: int, least: int, most: int) -> list[int]:
        return [self.randint(least, most) for _ in range(count)]

    def shape(self, least_rank: int = 1) -> list[int]:
        """Short axes, but for one that may be longer than a kernel's chunk, or empty."""
        shape = self.integers(self.randint(least_rank, 4), 1, 5)
        shape[self.randrange(len(shape))] = self.choice([0, 300, 37, *range(1, 10)])
        return shape

    def axes(self, rank: int, count: int) -> list[int]:
        return [axis - rank * (self.opset >= 11 and self.coin()) for axis in self.sample(range(rank), count)]

    def array(self, shape: Sequence[int], dtype: str) -> NDArray[Any]:
        if dtype.startswith("float"):
            return np.asarray(self.numbers.standard_normal(shape)).astype(dtype)
        if dtype == "object":
            return np.asarray(self.numbers.integers(0, 99, shape)).astype(str).astype(object)
        least, most = {"bool": (0, 2), "uint8": (0, 256)}.get(dtype, (-128, 128))
        return np.asarray(self.numbers.integers(least, most, shape)).astype(dtype)

    def tensor(self, shape: Sequence[int], dtype: str) -> str:
        """An input whose lengths may be symbols, and which may reach the node through a transposition."""
        order = self.sample(range(len(shape)), len(shape)) if self.coin() else list(range(len(shape)))
        name = self.input(self.array([shape[axis] for axis in order], dtype), symbolic=self.coin())
        if order == sorted(order):
            return name
        self.nodes.append(helper.make_node("Transpose", [name], [f"{name}_view"], perm=np.argsort(order).tolist()))
        return f"{name}_view"

    def operand(self, values: ArrayLike, dtype: str = "int64") -> str:
        """A weight, or an input of fixed shape."""
        array = np.asarray(values, dtype)
        if self.random() < 0.35:
            return self.input(array, symbolic=False)
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return str(self.weights[-1].name)

    def filled(self, shape: Sequence[int], dtype: str) -> str:
        return self.operand(self.array(shape, dtype), dtype)

    def input(self, array: NDArray[Any], *, symbolic: bool) -> str:
        name = f"x{len(self.inputs)}"
        shape = [f"{name}_{axis}" if symbolic and self.coin() else length for axis, length in enumerate(array.shape)]
        self.ports.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape))
        self.inputs[name] = array
        return name

    def node(self, op: str, *operands: str, results: int = 1, **attributes: Any) -> None:
        names = [f"y{index}" for index in range(results)]
        self.nodes.append(helper.make_node(op, operands, names, **attributes))

    def listing(self, op: str, x: str, since: int, name: str, values: Sequence[int], **attributes: Any) -> None:
        """A node whose list of integers was an attribute before opset `since`."""
        if self.opset >= since:
            self.node(op, x, self.operand(values), **attributes)
        else:
            self.node(op, x, **{name: values or None, **attributes})

    def model(self) -> onnx.ModelProto:
        outputs = [onnx.ValueInfoProto(name=name) for name in self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "variation", self.ports, outputs, self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])
