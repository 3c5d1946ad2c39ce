"""Nominal peaks of known GPUs, and a time expressed as a rate."""

from dataclasses import dataclass

from bench.case import Case


@dataclass(frozen=True)
class Peak:
    """Data-sheet rates, without sparsity."""

    half_tflops: float
    f32_tflops: float
    gigabytes_per_second: float

    def tflops(self, precision: str) -> float | None:
        """On each of these GPUs, halving the width of a type doubles the tensor cores' rate."""
        return {
            "float32": self.f32_tflops,
            "tf32": self.half_tflops / 2,
            "float16": self.half_tflops,
            "bfloat16": self.half_tflops,
            "int8": self.half_tflops * 2,
            "float8_e4m3fn": self.half_tflops * 2,
        }.get(precision)


PEAKS = {
    "NVIDIA H200": Peak(989, 67, 4800),
    "NVIDIA H100 80GB HBM3": Peak(989, 67, 3350),
    "NVIDIA H100 PCIe": Peak(756, 51, 2000),
    "NVIDIA A100-SXM4-80GB": Peak(312, 19.5, 2039),
    "NVIDIA A100-SXM4-40GB": Peak(312, 19.5, 1555),
    "NVIDIA A40": Peak(150, 37.4, 696),
    "NVIDIA L4": Peak(121, 30.3, 300),
}


@dataclass(frozen=True)
class Rate:
    value: float
    unit: str
    share_of_peak: float | None


def rate(case: Case, seconds: float, peak: Peak | None) -> Rate:
    """The rate of whichever limits the case on this device: arithmetic or memory."""
    if case.model_tokens():
        return Rate(case.model_tokens() / seconds, "token/s", None)
    tflops = case.flops() / seconds / 1e12
    gigabytes = case.bytes_moved() / seconds / 1e9
    peak_tflops = peak.tflops(case.precision()) if peak else None
    arithmetic_share = tflops / peak_tflops if peak_tflops else None
    memory_share = gigabytes / peak.gigabytes_per_second if peak else None

    memory_bound = arithmetic_share and memory_share and memory_share > arithmetic_share
    if memory_bound or not case.flops():
        return Rate(gigabytes, "GB/s", memory_share)
    if case.device == "cpu":
        return Rate(tflops * 1e3, "GFLOP/s", None)
    return Rate(tflops, "TFLOP/s", arithmetic_share)
