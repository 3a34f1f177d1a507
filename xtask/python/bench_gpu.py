"""Compares the wgpu back end with ONNX Runtime's WebGPU provider. `cargo xtask bench-gpu` runs it."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from runtimes import MIB, OnnxRuntime, relative_error, require, run_tenure
from workloads import MODELS, Case

PROVIDER = "WebGpuExecutionProvider"
MODES = ("guarded", "tight")
BRANCHES, LAYERS, ROWS, WIDTH = 8, 16, 32, 512
WIDE = Case("branches", lambda: {"x": np.random.default_rng(0).standard_normal((ROWS, WIDTH), np.float32)}, 0)
COLUMNS = [
    "Model",
    "ms: guarded / tight / ONNX Runtime",
    "Guarded over ONNX Runtime",
    "Barriers: guarded / tight",
    "Arenas, MiB: auto / tight",
    "Arenas over the CPU's: auto / tight",
    "Error",
]


def save_branches(path: Path) -> None:
    """Independent chains of layers, each too small to fill a GPU."""
    lines = []
    for branch in range(BRANCHES):
        last = "x"
        for layer in range(LAYERS):
            name = f"h{branch}_{layer}"
            lines += [f"p{name} = MatMul({last}, w{branch})", f"{name} = Tanh(p{name})"]
            last = name
    outputs = ", ".join(f"float[{ROWS}, {WIDTH}] h{branch}_{LAYERS - 1}" for branch in range(BRANCHES))
    header = f'<ir_version: 10, opset_import: ["" : 21]> branches (float[{ROWS}, {WIDTH}] x) => ({outputs})'
    model = onnx.parser.parse_model(f"{header} {{ {' '.join(lines)} }}")
    weights = np.random.default_rng(0).standard_normal((BRANCHES, WIDTH, WIDTH), np.float32) * WIDTH**-0.5
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, f"w{at}") for at, w in enumerate(weights))
    onnx.save(model, path)


def tenure_json(args: argparse.Namespace, *arguments: object) -> Any:
    command = [args.tenure, *map(str, arguments), "--format", "json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def arena_bytes(args: argparse.Namespace, model: Path, case: Case, backend: str, reuse: str) -> int:
    sizes = [part for name, size in case.sizes.items() for part in ("--dim", f"{name}={size}")]
    options = ["--backend", backend, "--reuse", reuse, "--no-tiling"]
    return int(tenure_json(args, "plan", model, *sizes, *options)["arena_bytes"])


def compare(name: str, case: Case, model: Path, args: argparse.Namespace) -> list[str]:
    """A row of the table. The runtimes take turns, and each time is the median over the rounds."""
    inputs, peer = case.inputs(), OnnxRuntime(model, 1, PROVIDER)
    require(PROVIDER in peer.session.get_providers(), "ONNX Runtime cannot use this adapter")
    expected = OnnxRuntime(model, 1).run(inputs)
    peer.run(inputs)
    # About half a second for each turn, and enough runs that the first, which compiles, is not the median.
    repeat = min(max(int(500 / peer.median_ms(inputs, 1)), 3), 200)

    rounds = []
    for _ in range(args.rounds):
        options = ["--backend", "wgpu", "--no-tiling", "--reuse"]
        runs = [run_tenure(args.tenure, model, inputs, [*options, mode], repeat) for mode in MODES]
        rounds.append([*(run.report["median_ms"] for run in runs), peer.median_ms(inputs, repeat)])
    error = max(relative_error(run.outputs, expected) for run in runs)
    require(error <= max(case.tolerance, 1e-3), f"{name} is {error:.1e} from ONNX Runtime")

    arenas = [arena_bytes(args, model, case, "wgpu", reuse) for reuse in ("auto", "tight")]
    on_cpu = arena_bytes(args, model, case, "cpu", "tight")
    return [
        name,
        " / ".join(f"{statistics.median(column):.2f}" for column in zip(*rounds, strict=True)),
        f"{statistics.median(guarded / other for guarded, _, other in rounds):.2f}",
        " / ".join(str(run.report["barriers"]) for run in runs),
        " / ".join(f"{arena / MIB:.2f}" for arena in arenas),
        " / ".join(f"{arena / on_cpu:.2f}" for arena in arenas),
        f"{error:.0e}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=[*MODELS, WIDE.model])
    for option in ("--models", "--tenure"):
        parser.add_argument(option, type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    # ONNX Runtime does not say which adapter it took, but it prefers hardware as Tenure does.
    adapters = tenure_json(args, "devices")
    names = {adapter["name"] for adapter in adapters if adapter["kind"] == adapters[0]["kind"]}
    require(len(names) == 1, "both runtimes must take the same adapter; leave just one, as with VK_DRIVER_FILES")
    print("{name} ({kind}), {driver}\n".format(**adapters[0]))
    print(f"| {' | '.join(COLUMNS)} |\n" + "|---" * len(COLUMNS) + "|")
    with tempfile.TemporaryDirectory() as scratch:
        save_branches(Path(scratch, f"{WIDE.model}.onnx"))
        for name in args.cases:
            case, folder = (MODELS[name], args.models) if name in MODELS else (WIDE, Path(scratch))
            print(f"| {' | '.join(compare(name, case, folder / f'{case.model}.onnx', args))} |", flush=True)


if __name__ == "__main__":
    main()
