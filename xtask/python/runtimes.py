"""Runs one model on Tenure and on its peers."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

Tensors = Mapping[str, NDArray[Any]]

MIB = 1 << 20
ROUNDS = 5

# A child's peak starts at its parent's size, so a small process in between does the measuring.
MEASURE_PEAK = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def require(holds: bool, complaint: str) -> None:
    if not holds:
        sys.exit(f"error: {complaint}")


@dataclass
class TenureRun:
    report: dict[str, Any]
    outputs: Tensors
    peak_bytes: int
    file_bytes: int


def run_tenure(binary: Path, model: Path, inputs: Tensors, options: Sequence[str], repeat: int = 1) -> TenureRun:
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(given, allow_pickle=False, **inputs)
        command = [binary, "run", model, "--inputs", given, "--outputs", written, "--format", "json"]
        arguments = [str(part) for part in (*command, "--repeat", repeat, *options)]
        done = subprocess.run(
            [sys.executable, "-S", "-c", MEASURE_PEAK, *arguments], capture_output=True, text=True, check=False
        )
        if done.returncode:
            sys.exit(done.stderr)
        report, peak = done.stdout.strip().rsplit("\n", 1)
        with np.load(written) as outputs:
            return TenureRun(
                json.loads(report), dict(outputs), int(peak), given.stat().st_size + written.stat().st_size
            )


class OnnxRuntime:
    def __init__(self, model: Path, threads: int, provider: str = "CPUExecutionProvider", arena: bool = True) -> None:
        options = ort.SessionOptions()
        options.enable_cpu_mem_arena = arena
        options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 3
        start = time.perf_counter()
        self.session = ort.InferenceSession(model, options, providers=[provider])
        self.load_ms = 1e3 * (time.perf_counter() - start)

    def run(self, inputs: Tensors) -> Tensors:
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, inputs), strict=True))

    def median_ms(self, inputs: Tensors, repeat: int) -> float:
        times = []
        for _ in range(repeat):
            start = time.perf_counter()
            self.session.run(None, inputs)
            times.append(1e3 * (time.perf_counter() - start))
        return statistics.median(times)

    def rest(self) -> None:
        """Waits until its idle threads have stopped spinning."""
        busy = True
        while busy:
            start = time.process_time()
            time.sleep(0.02)
            busy = time.process_time() - start > 0.002


class Package:
    """A session of the Python package, under the command's `options`, each as `--name=value`."""

    def __init__(self, model: Path, options: Sequence[str], inputs: Tensors) -> None:
        import tenure

        keywords: dict[str, Any] = {}
        for option in options:
            name, value = option.removeprefix("--").split("=", 1)
            keywords.setdefault(name, []).append(value)
        if "state" in keywords:
            keywords["dim"] = keywords.get("dim", []) + open_dimensions(model, inputs, options)
        self.session = tenure.session(model, **keywords)
        self.feed = {port.name: inputs[port.name] for port in self.session.get_inputs()}
        self.states = {name: tensor for name, tensor in inputs.items() if name not in self.feed}
        self.median_ms(1)

    def median_ms(self, repeat: int) -> float:
        times = []
        for _ in range(repeat):
            for name, state in self.states.items():
                self.session.set_state(name, state)
            start = time.perf_counter()
            self.session.run(None, self.feed)
            times.append(1e3 * (time.perf_counter() - start))
        return statistics.median(times)


def open_dimensions(model: Path, inputs: Tensors, options: Sequence[str]) -> list[str]:
    """`NAME=N` for each dimension that `tenure run` would take from the inputs."""
    lengths = {}
    for port in onnx.load(model, load_external_data=False).graph.input:
        for dim, length in zip(port.type.tensor_type.shape.dim, inputs[port.name].shape, strict=True):
            if dim.dim_param.isidentifier() and not any(f"={dim.dim_param}=" in option for option in options):
                lengths[dim.dim_param] = length
    return [f"{name}={length}" for name, length in lengths.items()]


def rten_median_ms(binary: Path, model: Path, sizes: Mapping[str, int], threads: int, repeat: int) -> float | None:
    """rten makes its own inputs, of these sizes. None if it cannot run the model."""
    dimensions = [("--size", f"{name}={size}") for name, size in sizes.items()]
    command = [str(binary), str(model), "--num-threads", str(threads), "--n-iters", str(repeat), "--prepack"]
    done = subprocess.run(
        [*command, *(part for pair in dimensions for part in pair)], capture_output=True, text=True, check=False
    )
    times = [float(found) for found in re.findall(r"Model returned.* in ([\d.]+) ?ms", done.stdout)]
    return statistics.median(times) if times and not done.returncode else None


def relative_error(found: Tensors, expected: Tensors) -> float:
    """The worst difference in any output, relative to that output's largest element."""
    errors = []
    for name, right in expected.items():
        if found[name].shape != right.shape:
            sys.exit(f"{name} has shape {found[name].shape}, not {right.shape}")
        errors.append(np.abs(found[name].astype(np.float64) - right).max() / (np.abs(right).max() or 1))
    return float(np.max(errors))


def cosine(found: Tensors, expected: Tensors) -> float:
    """The least cosine similarity of any output."""
    cosines = []
    for name, right in expected.items():
        own = found[name].ravel().astype(np.float64)
        cosines.append(own @ right.ravel() / np.linalg.norm(own) / np.linalg.norm(right))
    return float(np.min(cosines))
