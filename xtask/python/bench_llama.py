"""Compares one decoding step of SmolLM2 with llama.cpp's, at 4 and 8 bits on one thread.

It needs `pip install gguf huggingface_hub`, and the folder that holds `llama-bench` and `llama-quantize`. Build
those for the processor, from a release that has `--load-mode`.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

from runtimes import MEASURE_PEAK, MIB, ROUNDS, run_tenure
from workloads import MODELS

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAST = 511

# Our case, and llama.cpp's format of as many bits.
PAIRS = {"smollm2-genai-step": "Q4_0", "smollm2-int8-step": "Q8_0"}


def published(name: str) -> Any:
    return json.loads(Path(hf_hub_download(REPOSITORY, name)).read_text())


def published_weights() -> Iterator[tuple[str, NDArray[np.float32]]]:
    """They are bfloat16, which NumPy lacks, so the file is read by hand."""
    file = np.memmap(hf_hub_download(REPOSITORY, "model.safetensors"), np.uint8, "r")
    start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    for name, entry in json.loads(file[8:start].tobytes()).items():
        if name != "__metadata__":
            first, end = entry["data_offsets"]
            halves = file[start + first : start + end].view(np.uint16)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def add_vocabulary(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    tokenizer = published("tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def convert(target: Path) -> None:
    config = published("config.json")
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_vocabulary(writer, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, weight in published_weights():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbours, where Transformers pairs the two halves of a head.
            weight = weight.reshape(-1, 2, half_head, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        stored = weight.astype(np.float16) if weight.ndim == 2 else weight
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantised(form: str, args: argparse.Namespace) -> Path:
    """Every matrix has the format, the embedding too."""
    folder: Path = args.models
    halves = folder / "smollm2_f16.gguf"
    target = folder / f"smollm2_{form.lower()}.gguf"
    if not target.exists():
        if not halves.exists():
            convert(halves)
        command = [args.llama / "llama-quantize", "--pure", halves, target, form]
        subprocess.run(command, check=True, capture_output=True)
    return target


def run_llama(model: Path, args: argparse.Namespace) -> tuple[float, int]:
    """The median milliseconds of a step, and the peak resident bytes."""
    # Small batches and no mapping, so that it holds little for the prompt and no second copy of the weights.
    options = f"-t 1 -p 0 -n 1 -d {PAST} -r 11 -b 64 -ub 64 -lm none -o json".split()
    command = [sys.executable, "-S", "-c", MEASURE_PEAK, args.llama / "llama-bench", "-m", model, *options]
    report, peak = subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip().rsplit("\n", 1)
    return statistics.median(json.loads(report)[0]["samples_ns"]) / 1e6, int(peak)


def compare(name: str, args: argparse.Namespace) -> str:
    """A row of the table. The two take turns, and the ratio is the median over the rounds."""
    case = MODELS[name]
    model = quantised(PAIRS[name], args)
    inputs = case.inputs()
    own_times = []
    peer_times = []
    for _ in range(args.rounds):
        peer_ms, peer_bytes = run_llama(model, args)
        run = run_tenure(args.tenure, case.path(args.models), inputs, case.options, case.repeat)
        peer_times.append(peer_ms)
        own_times.append(run.report["median_ms"])
    ratio = statistics.median(own / peer for own, peer in zip(own_times, peer_times, strict=True))
    cells = [
        f"{name} / {PAIRS[name]}",
        f"{statistics.median(own_times):.1f} / {statistics.median(peer_times):.1f}",
        f"{ratio:.2f}",
        f"{run.report['weight_bytes'] / MIB:.0f} / {model.stat().st_size / MIB:.0f}",
        f"{run.peak_bytes / MIB:.0f} / {peer_bytes / MIB:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(PAIRS)}; all by default")
    parser.add_argument("--llama", type=Path, required=True, help="the folder of llama.cpp's programs")
    parser.add_argument("--tenure", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    args = parser.parse_args()

    print("| Tenure / llama.cpp | Step, ms | Ratio | Weights, MiB | Peak resident, MiB |\n" + "|---" * 5 + "|")
    for name in args.cases or PAIRS:
        print(compare(name, args), flush=True)


if __name__ == "__main__":
    main()
