"""Downloads SmolLM2-1.7B-Instruct (Hugging Face, Apache-2.0) and writes it as a Q8_0 GGUF file."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def document(name: str) -> dict:
    return json.loads(Path(hf_hub_download(REPOSITORY, name)).read_text())


def tensors() -> Iterator[tuple[str, np.ndarray]]:
    """Reads the file by hand, because NumPy has no bfloat16: that is the top half of a float32."""
    path = hf_hub_download(REPOSITORY, "model.safetensors")
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
    for name, entry in header.items():
        if "shape" in entry:
            offset = data_start + entry["data_offsets"][0]
            halves = np.memmap(path, np.uint16, "r", offset, tuple(entry["shape"]))
            yield name, np.left_shift(halves, 16, dtype=np.uint32).view(np.float32)


def describe(writer: gguf.GGUFWriter, config: dict) -> None:
    for add, key in [
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_bos_token_id, "bos_token_id"),
        (writer.add_eos_token_id, "eos_token_id"),
    ]:
        add(config[key])

    tokenizer = document("tokenizer.json")
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        if added["special"]:
            kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_add_bos_token(False)
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])


def convert(target: str) -> None:
    config = document("config.json")
    writer = gguf.GGUFWriter(target, "llama")
    describe(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, values in tensors():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Each head's rows come as two halves, and llama.cpp wants them in pairs.
            rows = np.arange(len(values)).reshape(-1, 2, head_size // 2)
            values = values[rows.transpose(0, 2, 1).ravel()]
        kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim > 1 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


convert(sys.argv[1])
