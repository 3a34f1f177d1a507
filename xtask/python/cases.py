"""Writes test cases for `cargo xtask conformance`: a folder for each, and seeds for the fuzzers.

A case is `model.onnx` and one or more `data_N.onnx`. Those are models too, whose weights `input_K` and `output_K`
are the tensors of one run, since `.npz` files cannot hold bfloat16. `tolerance` holds the relative and the
absolute error that is allowed.
"""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from variations import Case, variations


def node_cases() -> Iterator[Case]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases(None)
    for case in collected:
        assert case.model is not None and case.data_sets is not None
        runs = case.data_sets
        if [node.op_type for node in case.model.graph.node] == ["DFT"]:
            runs = [(inputs, in_doubles(case.model, inputs)) for inputs, _ in runs]
        yield Case(case.name.removeprefix("test_"), case.model, runs, case.rtol, case.atol)


def in_doubles(model: onnx.ModelProto, inputs: Sequence[Any]) -> list[Any]:
    """The result of ONNX's reference in `f64`, rounded once.

    The package's own results are from a transform in `f32`, whose error is past the tolerance where they should be 0.
    """
    signal, *others = inputs
    names = [port.name for port in model.graph.input]
    feeds = dict(zip(names, [signal.astype(np.float64), *others], strict=True))
    return [np.asarray(result, signal.dtype) for result in ReferenceEvaluator(model).run(None, feeds)]


def light_models() -> Iterator[Case]:
    """Whole networks whose weights are constants. The input is the one that their outputs were recorded for."""
    folder = Path(onnx.__file__).parent / "backend/test/data/light"
    for path in sorted(folder.glob("*.onnx")):
        model = onnx.load(path)
        weights = {weight.name for weight in model.graph.initializer}
        (image,) = (port for port in model.graph.input if port.name not in weights)
        shape = [dim.dim_value for dim in image.type.tensor_type.shape.dim]
        pixels = np.linspace(0, 1, np.prod(shape), endpoint=False, dtype=np.float32).reshape(shape)
        expected = onnx.load_tensor(str(folder / f"{path.stem}_output_0.pb"))
        yield Case(path.stem, model, [([pixels], [expected])], 2e-3, 1e-7)


def as_weights(prefix: str, tensors: Sequence[object]) -> Iterator[onnx.TensorProto]:
    for index, tensor in enumerate(tensors):
        if isinstance(tensor, np.ndarray | np.generic | int | float):
            tensor = numpy_helper.from_array(np.asarray(tensor))
        # Sequences and optionals are left out: a model that has them is refused before its data is read.
        if isinstance(tensor, onnx.TensorProto):
            tensor.name = f"{prefix}_{index}"
            yield tensor


def write(case: Case, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, folder / "model.onnx")
    (folder / "tolerance").write_text(f"{case.relative} {case.absolute}")
    for index, (inputs, outputs) in enumerate(case.runs):
        weights = [*as_weights("input", inputs), *as_weights("output", outputs)]
        ports = [onnx.ValueInfoProto(name=weight.name) for weight in weights]
        graph = helper.make_graph([], "data", [], ports, weights)
        onnx.save(helper.make_model(graph), folder / f"data_{index}.onnx")


def write_seeds(case: Case, corpus: Path) -> None:
    forms = {"binary": case.model.SerializeToString(), "text": onnx.printer.to_text(case.model).encode()}
    for target, seed in forms.items():
        if len(seed) <= 4096:
            (corpus / target).mkdir(parents=True, exist_ok=True)
            (corpus / target / case.name).write_bytes(seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["node", "light", "variations"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=Path, help="also write the models to this corpus")
    arguments = parser.parse_args()
    suites = {"node": node_cases, "light": light_models, "variations": variations}
    for case in suites[arguments.suite]():
        write(case, arguments.folder / case.name)
        if arguments.seeds:
            write_seeds(case, arguments.seeds)


if __name__ == "__main__":
    main()
