"""Writes a half-megabyte Llama model with random weights, enough for llama-server to answer requests."""

import sys

import gguf
import numpy as np

WIDTH, HEADS, HIDDEN = 64, 4, 128


def main(path: str) -> None:
    special = [(b"<unk>", gguf.TokenType.UNKNOWN), (b"<s>", gguf.TokenType.CONTROL), (b"</s>", gguf.TokenType.CONTROL)]
    vocabulary = special + [(b"<0x%02X>" % byte, gguf.TokenType.BYTE) for byte in range(256)]

    model = gguf.GGUFWriter(path, "llama")
    model.add_context_length(8192)
    model.add_embedding_length(WIDTH)
    model.add_block_count(1)
    model.add_feed_forward_length(HIDDEN)
    model.add_head_count(HEADS)
    model.add_layer_norm_rms_eps(1e-5)
    model.add_tokenizer_model("llama")
    model.add_token_list([token for token, _ in vocabulary])
    model.add_token_types([kind for _, kind in vocabulary])
    model.add_token_scores([0.0] * len(vocabulary))

    random = np.random.default_rng(1)
    shapes = {"token_embd": (len(vocabulary), WIDTH), "output": (len(vocabulary), WIDTH)}
    shapes |= {f"blk.0.attn_{part}": (WIDTH, WIDTH) for part in ("q", "k", "v", "output")}
    shapes |= {"blk.0.ffn_gate": (HIDDEN, WIDTH), "blk.0.ffn_up": (HIDDEN, WIDTH), "blk.0.ffn_down": (WIDTH, HIDDEN)}
    for name, shape in shapes.items():
        weights = random.normal(0, 0.1, shape).astype(np.float32)
        if name == "output":
            # Only letters can win, because the server refuses to send broken UTF-8.
            weights[: len(special) + ord("a")] = 0
            weights[len(special) + ord("z") + 1 :] = 0
        model.add_tensor(f"{name}.weight", weights)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        model.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))

    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()


if __name__ == "__main__":
    main(sys.argv[1])
