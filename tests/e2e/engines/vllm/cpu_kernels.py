"""A vLLM plugin with plain PyTorch in place of the compiled CPU kernels, which the wheel on PyPI lacks.

The scheduler, the frontends and the metrics stay vLLM's own. This covers decoder-only models without speculation,
sliding windows or penalties. The names and arguments are private to vLLM, so they hold for the pinned release only.
"""

import math

import torch


def requests_of(slots, query_starts):
    """For each request of a batch: its row in the batch, its slot in vLLM's state, and its range of tokens."""
    starts = query_starts.tolist()
    for row, slot in enumerate(slots.tolist()):
        yield row, slot, starts[row], starts[row + 1]


def cpu_attn_get_scheduler_metadata(**_):
    return None


def cpu_attn_reshape_and_cache(keys, values, key_cache, value_cache, slot_mapping, *_, **__):
    count = min(len(keys), len(slot_mapping))
    block_size = key_cache.shape[2]
    is_token = slot_mapping[:count] >= 0
    places = slot_mapping[:count][is_token]
    key_cache[places // block_size, :, places % block_size] = keys[:count][is_token]
    value_cache[places // block_size, :, places % block_size] = values[:count][is_token]


def read_cache(cache, blocks, length):
    return cache[blocks].transpose(0, 1).flatten(1, 2)[None, :, :length]


def cpu_attention_with_kv_cache(
    query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **_
):
    starts = query_start_loc.tolist()
    block_size = key_cache.shape[2]
    for row, length in enumerate(seq_lens.tolist()[: len(starts) - 1]):
        tokens = slice(starts[row], starts[row + 1])
        new_tokens = tokens.stop - tokens.start
        if new_tokens == 0 or length == 0:
            continue
        blocks = block_table[row, : math.ceil(length / block_size)].long()
        attended = torch.nn.functional.scaled_dot_product_attention(
            query[tokens].transpose(0, 1)[None],
            read_cache(key_cache, blocks, length),
            read_cache(value_cache, blocks, length),
            torch.ones(new_tokens, length, dtype=torch.bool).tril(length - new_tokens),
            scale=scale,
            enable_gqa=True,
        )
        output[tokens] = attended[0].transpose(0, 1)


def gather_block_table_cpu(block_table, output, slots, block_counts, _rows):
    for row, slot in enumerate(slots.tolist()):
        count = int(block_counts[slot])
        output[row, :count] = block_table[slot, :count]


def compute_slot_mapping_cpu(block_table, slot_mapping, slots, query_starts, positions, block_size, _enabled, padding):
    slot_mapping.fill_(padding)
    for _, slot, start, end in requests_of(slots, query_starts):
        blocks = block_table[slot][positions[start:end] // block_size].long()
        slot_mapping[start:end] = blocks * block_size + positions[start:end] % block_size


def prepare_prefill_inputs_cpu(input_ids, _next_tokens, slots, query_starts, all_tokens, prefill_lengths, computed):
    for _, slot, start, end in requests_of(slots, query_starts):
        done = int(computed[slot])
        if done < prefill_lengths[slot]:
            input_ids[start:end] = all_tokens[slot, done : done + end - start]


def prepare_pos_seq_lens_cpu(slots, query_starts, computed, positions, lengths):
    lengths.zero_()
    for row, slot, start, end in requests_of(slots, query_starts):
        done = int(computed[slot])
        lengths[row] = done + end - start
        positions[start:end] = torch.arange(done, done + end - start)


def combine_sampled_and_draft_tokens_cpu(input_ids, slots, last_sampled, query_starts, lengths, prefill_lengths, *_):
    for row, slot, _start, end in requests_of(slots, query_starts):
        if lengths[row] > prefill_lengths[slot]:
            input_ids[end - 1] = int(last_sampled[slot])
    return query_starts[1 : len(slots) + 1].long() - 1


def gumbel_sample_cpu(logits, slots, temperatures, _seeds, _positions, apply_temperature, *_):
    temperature = temperatures[slots.long()][:, None]
    scores = logits.float()
    if apply_temperature:
        scores = scores / torch.where(temperature > 0, temperature, 1)
    noise = -torch.empty_like(scores).exponential_().log()
    return (scores + torch.where(temperature > 0, noise, 0)).argmax(-1)


def post_update_cpu(
    slots, computed, last_sampled, _bin_counts, sampled, sampled_counts, rejected, query_starts, all_tokens, lengths
):
    for row, slot in enumerate(slots.tolist()):
        if slot < 0:
            continue
        count = int(sampled_counts[row])
        length = int(lengths[slot])
        if count > 0:
            last_sampled[slot] = sampled[row, count - 1]
            all_tokens[slot, length : length + count] = sampled[row, :count]
            lengths[slot] = length + count
        if query_starts is not None:
            computed[slot] += int(query_starts[row + 1] - query_starts[row])
        computed[slot] -= int(rejected[row])


KERNELS = [
    cpu_attn_get_scheduler_metadata,
    cpu_attn_reshape_and_cache,
    cpu_attention_with_kv_cache,
    gather_block_table_cpu,
    compute_slot_mapping_cpu,
    prepare_prefill_inputs_cpu,
    prepare_pos_seq_lens_cpu,
    combine_sampled_and_draft_tokens_cpu,
    gumbel_sample_cpu,
    post_update_cpu,
]


def install():
    from vllm import _cpu_ops
    from vllm.platforms import CpuArchEnum
    from vllm.platforms.interface import Platform

    # For an architecture that it does not know, vLLM picks the model runner that needs no Triton.
    Platform.get_cpu_architecture = classmethod(lambda _: CpuArchEnum.OTHER)
    torch.ops._C.init_cpu_memory_env = lambda *_: None
    for kernel in KERNELS:
        setattr(_cpu_ops, kernel.__name__, kernel)
