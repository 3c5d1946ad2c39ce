"""Small random models of Hugging Face, each with a twin that runs eager attention."""

import copy

import torch
import transformers

import kops.transformers  # noqa: F401

VOCABULARY, WINDOW = 97, 6
COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
    "initializer_range": 0.15,  # Far above the usual, so that attention is not almost uniform.
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
}
DECODER = {**COMMON, "num_key_value_heads": 2, "head_dim": 32}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 2, "experts_implementation": "eager"}
T5 = {"d_model": 64, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 4, "dropout_rate": 0.0}
MODELS = {
    "llama": ("LlamaForCausalLM", DECODER),
    "mistral": ("MistralForCausalLM", {**DECODER, "sliding_window": WINDOW}),
    "gemma2": (
        "Gemma2ForCausalLM",
        {
            **DECODER,
            "sliding_window": WINDOW,
            "attn_logit_softcapping": 2.0,
            "query_pre_attn_scalar": 20,
        },
    ),
    "gpt_oss": ("GptOssForCausalLM", {**DECODER, **EXPERTS, "sliding_window": WINDOW}),
    "llama4": (
        "Llama4ForCausalLM",
        {**DECODER, **EXPERTS, "intermediate_size_mlp": 64, "attention_chunk_size": WINDOW},
    ),
    "bert": ("BertForMaskedLM", COMMON),
    "modernbert": ("ModernBertForMaskedLM", {**COMMON, "local_attention": WINDOW}),
    "t5": (
        "T5ForConditionalGeneration",
        {**T5, "vocab_size": VOCABULARY, "decoder_start_token_id": 0},
    ),
}


def twins(name, device, **settings):
    """(ours, eager), with the same weights."""
    class_name, defaults = MODELS[name]
    model_class = getattr(transformers, class_name)
    config = model_class.config_class(**{**defaults, **settings})

    def build(implementation):
        torch.manual_seed(0)
        model = model_class._from_config(copy.deepcopy(config), attn_implementation=implementation)
        return model.to(device).eval()

    return build("kops"), build("eager")


def in_bfloat16(model):
    """Rotary frequencies stay in f32, or their rounding would hide every other error."""
    model.zero_grad()
    for parameter in model.parameters():
        parameter.data = parameter.data.bfloat16()
    return model


def batch(rows, device):
    """Model inputs from a picture of the padding mask, such as ["..###", "#####"]."""
    mask = torch.tensor([[int(mark == "#") for mark in row] for row in rows])
    ids = torch.randint(1, VOCABULARY, mask.shape) * mask
    return {"input_ids": ids.to(device), "attention_mask": mask.to(device)}
