"""Compares Tenure with TensorFlow Lite Micro's interpreter. `cargo xtask tflite` runs it."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tflite_files import Array, Micro
from tflite_operators import sample

DTYPES = ("int8", "float32")
SMALLEST = ["--budget", "min"]


class Tenure:
    """Runs of the command, with the states carried from each to the next."""

    def __init__(self, binary: Path, model: Path, options: list[str]) -> None:
        self.command = [binary, "run", model, "--format", "json", *options]
        self.states: dict[str, Array] = {}
        self.report: dict[str, Any] = {}

    def run(self, inputs: dict[str, Array], outputs: list[str]) -> dict[str, Array]:
        with tempfile.TemporaryDirectory() as folder:
            given = Path(folder, "in.npz")
            written = Path(folder, "out.npz")
            np.savez(given, allow_pickle=False, **inputs, **self.states)
            files: list[str | Path] = ["--inputs", given, "--outputs", written]
            done = subprocess.run([*map(str, self.command), *files], stdout=subprocess.PIPE, check=True)
            with np.load(written) as archive:
                results = dict(archive)
        self.report = json.loads(done.stdout)
        self.states = {name: array for name, array in results.items() if name not in outputs}
        return results


def distances(tenure: Tenure, file: bytes, runs: int) -> dict[str, float]:
    """For each output, its largest difference over the runs: in steps for integers, and else relative."""
    micro = Micro(file)
    random = np.random.default_rng(0)
    worst = dict.fromkeys(micro.outputs, 0.0)
    for _ in range(runs):
        inputs = micro.random_inputs(random)
        found = tenure.run(inputs, micro.outputs)
        for name, expected in micro.run(inputs).items():
            difference = np.abs(found[name].astype(np.float64) - expected).max()
            unit = max(np.abs(expected).max(), 1) if expected.dtype.kind == "f" else 1
            worst[name] = max(worst[name], np.nan_to_num(difference / unit, nan=np.inf))
    return worst


def compare_model(binary: Path, model: Path, runs: int) -> bool:
    cells = [model.stem]
    worst = 0.0
    for options in ([], SMALLEST, [*SMALLEST, "--arena-inputs"]):
        tenure = Tenure(binary, model, options)
        worst = max(worst, *distances(tenure, model.read_bytes(), runs).values())
        cells.append(f"{tenure.report['arena_bytes'] / 1024:.1f}")
    print(f"| {' | '.join(cells)} | {worst:g} |", flush=True)
    return worst <= 1


def compare_operators(binary: Path, seeds: int) -> bool:
    wrong = 0
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "sample.tflite")
        for seed in range(seeds):
            for dtype in DTYPES:
                model.write_bytes(sample(dtype, seed))
                for name, distance in distances(Tenure(binary, model, []), model.read_bytes(), 2).items():
                    if distance > (1 if name.startswith("near") and dtype == "int8" else 1e-5):
                        print(f"seed {seed}, {dtype}: {name} is {distance:g} away")
                        wrong += 1
    print(f"{seeds} samples of each operator in each type: {wrong} differ")
    return wrong == 0


def write_fixtures(folder: Path) -> None:
    """One sample in each type, with inputs, and the outputs of the second run on them."""
    for dtype in DTYPES:
        file = sample(dtype, 0)
        micro = Micro(file)
        inputs = micro.random_inputs(np.random.default_rng(0))
        micro.run(inputs)
        (folder / f"{dtype}.tflite").write_bytes(file)
        np.savez_compressed(folder / f"{dtype}.npz", allow_pickle=False, **inputs, **micro.run(inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--tenure", type=Path)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--write-fixtures", type=Path)
    args = parser.parse_args()
    if args.write_fixtures:
        write_fixtures(args.write_fixtures)
        return
    if args.models:
        print("| Model | Default, KiB | `min` | With the inputs | Steps apart |\n" + "|---" * 5 + "|")
        verdicts = [compare_model(args.tenure, model, args.runs) for model in args.models]
    else:
        verdicts = [compare_operators(args.tenure, args.seeds)]
    if not all(verdicts):
        sys.exit("error: Tenure differs from TensorFlow Lite Micro")


if __name__ == "__main__":
    main()
