"""
Tuned matmul, softmax and attention, dense and block-sparse, on the CPU and on CUDA.

An array's axes are those of the C API in reverse, so batch axes come last, as in NNlib. Strided
arrays and their views reach the library with no copy. Index arrays hold offsets from zero.
Nothing is exported, since NNlib uses the same names. `Kops.Raw` is kops.h as it stands.
"""
module Kops

using Libdl: Libdl
using LinearAlgebra: Adjoint, Transpose
using Random: rand

public matmul, matmul!, add, add!, softmax, softmax!, softmax_backward, softmax_backward!
public attention, attention!, attention_with_lse, attention_backward, attention_backward!
public merge_attention, merge_attention!, append_kv!
public Layout, prepare, block_size, block_count, from_dense, to_dense
public sdd, sdd!, dsd, dsd!, dds, dds!
public sparse_softmax, sparse_softmax!, sparse_softmax_backward, sparse_softmax_backward!
public Exec, Report, explain, Device, DeviceArray, dtype
public version, library_path, describe_system, SystemInfo
public num_threads, set_num_threads, cache_dir, set_cache_dir
public Error, InvalidError, UnsupportedError, NoMemoryError, DeviceError, InternalError
public LibraryError, Raw

const Maybe{T} = Union{Nothing,T}

include("errors.jl")
include("raw.jl")
include("status.jl")
include("device.jl")
include("strided.jl")
include("exec.jl")
include("call.jl")
include("results.jl")
include("process.jl")
include("dense.jl")
include("layout.jl")
include("storage.jl")
include("sparse.jl")
include("attention.jl")
include("merge.jl")
include("append.jl")

end
