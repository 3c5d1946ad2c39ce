"""No block of the docs escapes the other tests."""

import pytest

from samples import SAMPLES, joined, samples_in

TESTED = ("c", "csv", "julia", "python", "rust", "sh")
TESTED_ON_A_GPU = ("python", "sh")


def fault_of(sample):
    if sample.is_exempt:
        return None
    if sample.marker and not (sample.needs_gpu and sample.language in TESTED_ON_A_GPU):
        return f'expected "not run: REASON", or "needs: gpu" above one of {TESTED_ON_A_GPU}'
    if sample.language not in (*TESTED, "text"):
        return f"expected text or one of {TESTED} after the fence, or <!-- not run: REASON -->"
    return None


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_block_is_run_or_says_why_not(sample):
    assert fault_of(sample) is None


def test_each_language_has_samples():
    assert {sample.language for sample in SAMPLES} >= set(TESTED)


@pytest.mark.parametrize(
    ("text", "is_faulty"),
    [
        ("```python\nx\n```\n", False),
        ("```\nx\n```\n", True),
        ("```py\nx\n```\n", True),
        ("1. A step:\n   ~~~bash\n   x\n   ~~~\n", True),
        ("```go\nnever closed\n", True),
        ("<!-- not run: a sketch -->\n```go\nx\n```\n", False),
        ("<!-- not run -->\n```python\nx\n```\n", True),
        ("<!-- needs: gpu -->\n```julia\nx\n```\n", True),
    ],
)
def test_untested_block_is_noticed(text, is_faulty):
    (sample,) = samples_in("page.md", text)
    assert (fault_of(sample) is not None) == is_faulty


def test_program_keeps_the_lines_of_its_page():
    page = "Title\n```python\na\n```\n\n  ```python\n  b\n  ```\n"
    assert joined(samples_in("page.md", page)) == "\n\na\n\n\n\nb\n"
