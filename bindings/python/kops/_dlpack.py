"""The numbers of DLPack that the package needs."""

Device = tuple[int, int]
"""A device's type and number, as __dlpack_device__ gives them."""

VERSION = (1, 2)

CPU = 1
CUDA = 2
CUDA_MANAGED = 13
ON_GPU = (CUDA, CUDA_MANAGED)
HOST: Device = (CPU, 0)

# What __dlpack__ calls CUDA's two default streams. It refuses the first one's handle, which is 0.
LEGACY_STREAM = 1
PER_THREAD_STREAM = 2

NARROW_TYPES = {"bfloat16": (4, 16), "float8_e4m3fn": (10, 8), "float8_e5m2": (12, 8)}
"""The types that NumPy gets from ml_dtypes, and does not export."""

TYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    **{f"complex{bits}": (5, bits) for bits in (64, 128)},
    "bool": (6, 8),
    **NARROW_TYPES,
}
"""Each type's code and bits, by the name that the frameworks agree on."""
