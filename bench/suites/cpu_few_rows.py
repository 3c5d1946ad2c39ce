"""A few tokens through a large layer on the CPU, against the faster of torch and NumPy."""

import torch

from bench.case import Case
from bench.suites.cpu_matmul import AgainstBlas


def cases(device: str, dtype: torch.dtype) -> list[Case]:
    return [
        AgainstBlas(device, dtype, rows, 4096, 4096, column_major_b)
        for column_major_b in (False, True)
        for rows in (1, 16)
    ]
