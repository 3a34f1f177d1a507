"""Exports a model, runs it from C on the host and on QEMU's Cortex-M4, and compares both with `tenure run`.

`cargo xtask firmware` runs it. Options that it does not know are plan options.
"""

import argparse
import codecs
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).parents[2]
SOURCES = ROOT / "tests/firmware"
CORTEX_M4 = "thumbv7em-none-eabihf"
RUNS = 3
KIB = 1024

Arrays = list[NDArray[Any]]


@dataclass
class Port:
    name: str
    dtype: np.dtype[Any]
    shape: list[int]

    def seeded(self, random: np.random.Generator) -> NDArray[Any]:
        if self.dtype.kind == "f":
            return random.standard_normal(self.shape).astype(self.dtype)
        # Wider integers are mostly indices and counts.
        most = 256 if self.dtype.itemsize == 1 and self.dtype.kind != "b" else 2
        return random.integers(0, most, self.shape).astype(self.dtype)


def ports(header: str, kind: str) -> list[Port]:
    found = []
    for dtype, shape, name in re.findall(rf'/\* (\w+)(\[.*\]) \*/\n#define NET_{kind}_\d+_NAME "(.*)"', header):
        code = "?" if dtype == "bool" else f"{dtype[0]}{int(dtype[1:]) // 8}"
        text = codecs.decode(name, "unicode_escape").encode("latin-1").decode()
        found.append(Port(text, np.dtype(code), json.loads(shape)))
    return found


def call(*command: object, **options: Any) -> str:
    return str(subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True, **options).stdout)


def predict(command: list[object], folder: Path, inputs: list[Port], outputs: list[Port], runs: list[Arrays]) -> Arrays:
    """Every output of every run, with the states carried along."""
    expected: Arrays = []
    states: dict[str, Any] = {}
    state_inputs = {}
    for option, value in pairwise(command):
        if option == "--state":
            before, after = str(value).split("=")
            state_inputs[after] = before
    for arrays in runs:
        named = {port.name: array for port, array in zip(inputs, arrays, strict=True)}
        np.savez(folder / "in.npz", allow_pickle=False, **named, **states)
        call(*command, "--inputs", folder / "in.npz", "--outputs", folder / "out.npz")
        with np.load(folder / "out.npz") as archive:
            results = dict(archive)
        expected += [results.pop(port.name) for port in outputs]
        states = {state_inputs.get(name, name): array for name, array in results.items()}
    return expected


def runs_header(runs: list[Arrays], outputs: list[Port]) -> str:
    lines = [f"#define RUNS {len(runs)}"]
    lists = []
    for run, arrays in enumerate(runs):
        for place, array in enumerate(arrays):
            numbers = ",".join(map(str, array.tobytes() or [0]))
            lines.append(f"static const _Alignas(8) unsigned char input_{run}_{place}[] = {{{numbers}}};")
        lists.append("{" + "".join(f"input_{run}_{place}, " for place in range(len(arrays))) + "0}")
    lines.append(f"static const void *const INPUTS[RUNS][NET_INPUTS + 1] = {{{', '.join(lists)}}};")
    places = range(len(outputs))
    lines += [f"static _Alignas(8) unsigned char output_{place}[NET_OUTPUT_{place}_BYTES + 1];" for place in places]
    lines.append(f"static void *const OUTPUTS[] = {{{', '.join(f'output_{place}' for place in places)}}};")
    sizes = ", ".join(f"NET_OUTPUT_{place}_BYTES" for place in places)
    return "\n".join([*lines, f"static const unsigned long OUTPUT_BYTES[] = {{{sizes}}};\n"])


def field(printed: str, label: str) -> list[bytes]:
    return [bytes.fromhex(digits) for digits in re.findall(rf"^{label} (\w*)$", printed, re.MULTILINE)]


def require_agreement(where: str, printed: str, expected: Arrays) -> None:
    for number, (data, right) in enumerate(zip(field(printed, "output"), expected, strict=True)):
        found = np.frombuffer(data, right.dtype).reshape(right.shape)
        # The host fuses multiplications with additions, and a microcontroller does not.
        if right.dtype.kind == "f":
            agrees = np.allclose(found, right, 0, 1e-4 * np.abs(right).max(initial=1), equal_nan=True)
        else:
            agrees = np.array_equal(found, right)
        if not agrees:
            first = np.flatnonzero(found != right)[0]
            own, predicted = found.ravel()[first:][:16], right.ravel()[first:][:16]
            sys.exit(f"error: from element {first} of result {number}, {where} gives {own} and the host {predicted}")


def compile_arguments(folder: Path, board: str, library: Path) -> list[object]:
    sources = [SOURCES / "main.c", SOURCES / board, library]
    return ["-std=gnu11", "-O1", "-Wall", "-Werror", "-I", folder, "-I", folder / "net/c", *sources]


def run_on_host(folder: Path, cargo: dict[str, Any]) -> str:
    call("cargo", "build", "--quiet", "--release", **cargo)
    call("cc", *compile_arguments(folder, "host.c", folder / "target/release/libnet.a"), "-o", folder / "host")
    return call(folder / "host")


def run_on_cortex_m4(folder: Path, cargo: dict[str, Any]) -> str:
    call(ROOT / ".ci/cross", CORTEX_M4, "build", "--quiet", "--release", **cargo)
    processor = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
    link = [
        "-ffreestanding",
        "-nostdlib",
        "-T",
        SOURCES / "mps2.ld",
        "-Wl,--gc-sections,-z,noexecstack,--no-enum-size-warning",
    ]
    arguments = compile_arguments(folder, "mps2.c", folder / "target" / CORTEX_M4 / "release/libnet.a")
    call("arm-none-eabi-gcc", *processor, *link, *arguments, "-o", folder / "m4.elf")
    machine = ["-M", "mps2-an386", "-display", "none", "-nic", "none", "-icount", "shift=0"]
    console = ["-chardev", "stdio,id=console", "-semihosting-config", "enable=on,chardev=console"]
    qemu = ROOT / ".ci/qemu-system-arm"
    return call(qemu, *machine, *console, "-kernel", folder / "m4.elf", stdin=subprocess.DEVNULL, timeout=300)


def measurements(folder: Path, printed: str, header: str) -> str:
    sizes = dict(
        re.findall(r"^\.model_(\w+) +(\d+)", call("arm-none-eabi-size", "-A", folder / "m4.elf"), re.MULTILINE)
    )
    arena = int(re.findall(r"NET_ARENA_BYTES (\d+)", header)[0])
    stack = max(int.from_bytes(data, "little") for data in field(printed, "stack"))
    instructions = int.from_bytes(field(printed, "instructions")[0], "little")
    flash = f"{int(sizes['code']) / KIB:.0f} KiB of code, {int(sizes['constants']) / KIB:.0f} KiB of constants"
    return f"arena {arena / KIB:.1f} KiB, stack {stack / KIB:.1f} KiB, {flash}, {instructions:,} instructions"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--tenure", type=Path, required=True)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--only", choices=["host", "cortex-m4"])
    parser.add_argument("model", type=Path)
    args, options = parser.parse_known_args()
    folder = args.folder.resolve()

    call(args.tenure, "export", args.model, *options, "--name", "net", "-o", folder / "net")
    header = (folder / "net/c/net.h").read_text()
    inputs = ports(header, "INPUT")
    outputs = ports(header, "OUTPUT")
    random = np.random.default_rng(0)
    runs = [[port.seeded(random) for port in inputs] for _ in range(RUNS)]
    (folder / "runs.h").write_text(runs_header(runs, outputs))
    expected = predict([args.tenure, "run", args.model, *options], folder, inputs, outputs, runs)
    # The program ends with a reset, and the first run again.
    expected += expected[: len(outputs)]

    cargo = {"cwd": folder / "net/c", "env": {**os.environ, "CARGO_TARGET_DIR": str(folder / "target")}}
    if args.only != "cortex-m4":
        require_agreement("the host", run_on_host(folder, cargo), expected)
        print(f"{args.model.name}: C on the host agrees with `tenure run`", flush=True)
    if args.only != "host":
        printed = run_on_cortex_m4(folder, cargo)
        require_agreement("the Cortex-M4", printed, expected)
        print(f"{args.model.name}: the Cortex-M4 agrees; {measurements(folder, printed, header)}")


if __name__ == "__main__":
    main()
