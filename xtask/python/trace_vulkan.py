"""Counts what reaches the Vulkan driver in each run of a model, beside the barriers that its plan states.

    python trace_vulkan.py TENURE MODEL [OPTIONS OF `tenure run`]

It needs the capture layer and `gfxrecon-convert` of GFXReconstruct, and a model without branches or loops.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

RUNS = 3
RECORDED = {"vkCmdDispatch": "d", "vkCmdPipelineBarrier": "|", "vkCmdPipelineBarrier2": "|"}


def submissions(calls: Iterable[dict[str, Any]]) -> Iterator[tuple[str, list[str]]]:
    """For each submission, its dispatches and barriers in the order that they run, and what was made for it."""
    recorded: dict[int, str] = {}
    made: list[str] = []
    for call in calls:
        name, arguments = call["name"], call["args"]
        if name == "vkBeginCommandBuffer":
            recorded[arguments["commandBuffer"]] = ""
        elif name in RECORDED:
            recorded[arguments["commandBuffer"]] += RECORDED[name]
        elif re.match("vk(Create|Allocate)", name):
            made.append(name)
        elif name == "vkQueueSubmit":
            buffers = [buffer for submit in arguments["pSubmits"] for buffer in submit["pCommandBuffers"] or []]
            yield "".join(recorded[buffer] for buffer in buffers), made
            made = []


def main() -> None:
    tenure, *options = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        capture, text = Path(folder, "run.gfxr"), Path(folder, "run.jsonl")
        environment = os.environ | {
            "VK_INSTANCE_LAYERS": "VK_LAYER_LUNARG_gfxreconstruct",
            "GFXRECON_CAPTURE_FILE": str(capture),
            "GFXRECON_CAPTURE_FILE_TIMESTAMP": "false",
            "GFXRECON_LOG_LEVEL": "error",
        }
        command = [tenure, "run", *options, "--backend", "wgpu", "--repeat", str(RUNS), "--format", "json"]
        report = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
        subprocess.run(["gfxrecon-convert", capture, "--output", text], stdout=subprocess.DEVNULL, check=True)
        with text.open() as lines:
            calls = (entry["vkFunc"] for entry in map(json.loads, lines) if "vkFunc" in entry)
            runs = [(commands.strip("|"), made) for commands, made in submissions(calls) if "d" in commands][-RUNS:]

    print(f"planned: {report['barriers']} barriers, with a floor of {report['barrier_floor']}")
    for number, (commands, made) in enumerate(runs, 1):
        line = f"run {number}: {commands.count('|')} barriers between {commands.count('d')} dispatches"
        # What precedes the first run is the making of the session.
        print(line if number == 1 else f"{line}; made {', '.join(sorted(set(made))) or 'nothing'}")


if __name__ == "__main__":
    main()
