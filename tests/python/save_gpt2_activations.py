"""Saves real q, k, v and logits of GPT-2, for tests on a GPU host that cannot fetch the model.

Usage: python save_gpt2_activations.py OUT.npz
"""

import sys
from pathlib import Path

import numpy as np

MODEL = "openai-community/gpt2"
LAYER = 4  # has a head whose scores are far larger than random inputs give
LOGIT_ROWS = 8

PROMPT = """\
The ferry to the outer islands leaves at ten past six, and in winter it leaves in the dark. Marta \
had taken it every Tuesday for eleven years, with the post, the medicines and whatever the school \
had ordered, and she knew the crossing by its sounds: the chain coming up, the change in the \
engine at the second buoy, the gulls that gave up and turned home at the lighthouse.

On this Tuesday there was a crate that nobody had signed for. It was addressed to the keeper of \
the weather station on Skarvoy, although the station had been automatic since 1998 and the last \
keeper was buried behind the chapel. The label gave a weight of 42 kilograms, a return address in \
Lisbon, and the words "keep upright, do not warm" in three languages.

"Put it with the frozen fish," said the captain, who did not like mysteries before breakfast.

By the time they reached the first island the whole boat had a theory. The teacher thought it was \
an ice core, sent to the wrong station by a tired clerk. The two electricians, who were going out \
to repair the cable, thought it was a battery. A boy of nine, travelling alone to his \
grandmother's, said firmly that it was a penguin, and was asked why a penguin would be in Lisbon, \
and said that this was exactly what the penguin would like to know.

Marta said nothing. She had looked at the handwriting on the label, the sevens crossed and the \
capital S made in two strokes, and she had seen it before, on a postcard that came every spring \
and that she delivered to an empty house. She had always pushed it under the door. It had never \
occurred to her to wonder why, each spring, the floor behind that door was bare.

At Skarvoy the wind had dropped. She borrowed the harbour's handcart, tied the crate down with \
the care that its label asked for, and started up the hill towards the station, where for the \
first time in all those years a light was"""


def save(path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(MODEL)
    tokens = AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt").input_ids
    projections = []
    model.transformer.h[LAYER].attn.c_attn.register_forward_hook(
        lambda _module, _inputs, output: projections.append(output)
    )
    with torch.no_grad():
        logits = model(tokens).logits[0, -LOGIT_ROWS:]
    q, k, v = projections[0].unflatten(-1, (3, model.config.n_head, -1)).unbind(2)

    # Renamed only when whole, so that an interrupted run leaves nothing that looks finished.
    partial = Path(f"{path}.partial.npz")
    np.savez(partial, q=q.numpy(), k=k.numpy(), v=v.numpy(), logits=logits.numpy())
    partial.replace(path)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].endswith(".npz"):
        sys.exit(__doc__)
    save(sys.argv[1])
