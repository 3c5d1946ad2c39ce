"""GPT-2 on the CPU: examples/gpt2.py against transformers, which must pick the same tokens."""

import runpy
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from bench.accuracy import Expected
from bench.case import Case, Contender, Inputs

EXAMPLE = Path(__file__).parents[2] / "examples" / "gpt2.py"
TEXT = "Alan Turing believed that computers would one day hold a conversation as well as we do."
WEIGHTS = 124_439_808


class Models(NamedTuple):
    example: dict[str, Any]
    ours: Any
    theirs: Any
    tokenizer: Any


@cache
def models() -> Models:
    import transformers  # No other suite needs it, and it takes seconds to import.

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    example = runpy.run_path(str(EXAMPLE))
    theirs = transformers.AutoModelForCausalLM.from_pretrained(example["MODEL"])
    theirs.generation_config.eos_token_id = None  # The example does not stop early either.
    tokenizer = transformers.AutoTokenizer.from_pretrained(example["MODEL"])
    return Models(example, example["GPT2"](), theirs, tokenizer)


@dataclass(frozen=True)
class Generation(Case):
    prompt_tokens: int
    new_tokens: int

    def name(self) -> str:
        return f"prompt {self.prompt_tokens}, new {self.new_tokens}"

    def chooses_kernel(self) -> bool:
        return False

    def model_tokens(self) -> int:
        """The new ones, unless the prompt is all the work."""
        return self.new_tokens if self.new_tokens > 1 else self.prompt_tokens

    def bytes_moved(self) -> int:
        return self.new_tokens * WEIGHTS * self.element_size()

    def make_inputs(self) -> Inputs:
        tokens = cycle(models().tokenizer.encode(TEXT))
        return (torch.tensor(list(islice(tokens, self.prompt_tokens))),)

    def run_kops(self, *inputs: Tensor) -> Tensor:
        generate = models().example["generate"]
        return torch.tensor(list(generate(models().ours, inputs[0].tolist(), self.new_tokens)))

    def run_transformers(self, prompt: Tensor) -> Tensor:
        tokens = models().theirs.generate(
            prompt[None], max_new_tokens=self.new_tokens, do_sample=False
        )
        return tokens[0, self.prompt_tokens :]

    def peers(self) -> list[Contender]:
        return [Contender("transformers", self.run_transformers, torch.inference_mode)]

    def expected(self, inputs: Inputs) -> Expected:
        tokens = self.run_transformers(inputs[0]).double()
        return Expected((torch.arange(self.new_tokens),), tokens, tokens, tokens, terms=1)


def cases(device: str, _dtype: torch.dtype) -> list[Case]:
    return [Generation(device, torch.float32, *counts) for counts in ((8, 24), (256, 1))]
