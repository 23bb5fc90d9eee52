"""Download a SmolLM2 instruct model and write it as a Q8_0 GGUF file: `smollm_to_gguf.py REPOSITORY FILE`.

llama.cpp's own converter needs torch, and is not in its conda-forge package.
"""

import json
import struct
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download


def add_settings(out: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    out.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])


def add_tokenizer(out: gguf.GGUFWriter, tokenizer: dict[str, Any], chat_template: str) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    out.add_token_merges(
        [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    )
    out.add_add_bos_token(False)
    out.add_chat_template(chat_template)


def add_weights(out: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any]) -> None:
    # safetensors: an 8-byte header length, a JSON header, then the raw tensors.
    blob = np.memmap(checkpoint, mode="r")
    (size,) = struct.unpack("<Q", blob[:8].tobytes())
    index = json.loads(blob[8 : 8 + size].tobytes())
    index.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in index.items():
        if tensor["dtype"] != "BF16":
            sys.exit(f"{name} is {tensor['dtype']}; only BF16 checkpoints are converted")
        start, end = (8 + size + offset for offset in tensor["data_offsets"])
        weights = (np.array(blob[start:end]).view("<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
        if heads := rotated.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows; the checkpoint pairs each row with one half a head away.
            weights = weights.reshape(heads, 2, -1, weights.shape[1]).transpose(0, 2, 1, 3).reshape(weights.shape)
        new_name = names.get_name(name, try_suffixes=(".weight",))
        if weights.ndim == 1:
            out.add_tensor(new_name, weights)
        else:
            kind = gguf.GGMLQuantizationType.Q8_0
            out.add_tensor(new_name, gguf.quantize(weights, kind), raw_dtype=kind)


def convert(repository: str, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:

        def download(name: str) -> Path:
            return Path(hf_hub_download(repository, name, local_dir=scratch))

        config, tokenizer, tokenizer_config = (
            json.loads(download(name).read_bytes())
            for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
        )
        unfinished = Path(scratch, "model.gguf")
        out = gguf.GGUFWriter(unfinished, "llama")
        out.add_name(repository.split("/")[-1])
        add_settings(out, config)
        add_tokenizer(out, tokenizer, tokenizer_config["chat_template"])
        add_weights(out, download("model.safetensors"), config)
        out.write_header_to_file()
        out.write_kv_data_to_file()
        out.write_tensors_to_file()
        out.close()
        unfinished.replace(target)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
