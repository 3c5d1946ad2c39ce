# Block-sparse products and softmax. `Layout` describes the storage.

# The library sees every matrix transposed, so the operands change places, and so do DSD and DDS.
function sparse_product!(
    operation, out::AbstractArray, a::AbstractArray, b::AbstractArray, layout::Layout;
    transpose_sparse::Bool=false, tf32::Bool=false, exec::Exec=Exec(),
)
    call = Call()
    opts = Ref(Raw.kops_sparse_matmul_opts(; transpose_sparse, tf32))
    inputs = (input(call, :b, b), input(call, :a, a), handle(call, layout))
    arguments = (inputs..., output(call, :out, out), opts)
    launch(call, operation, arguments, exec; reword=with_operands_swapped)
    return out
end

"""
    sdd!(out, a, b, layout; transpose_sparse=false, tf32=false, exec)

Write the kept blocks of `a * b` to the sparse array `out`, and return it. With `transpose_sparse`,
the sparse array stands for its transpose; the layout always describes it as it is stored.
"""
sdd!(out, a, b, layout; keywords...) =
    sparse_product!(Raw.kops_sparse_sdd, out, a, b, layout; keywords...)

"""
    dsd!(out, a, b, layout; keywords...)

Write `a * b` to `out` for a sparse `a`, and return it. The keywords are those of [`sdd!`](@ref).
"""
dsd!(out, a, b, layout; keywords...) =
    sparse_product!(Raw.kops_sparse_dds, out, a, b, layout; keywords...)

"""
    dds!(out, a, b, layout; keywords...)

Write `a * b` to `out` for a sparse `b`, and return it. The keywords are those of [`sdd!`](@ref).
"""
dds!(out, a, b, layout; keywords...) =
    sparse_product!(Raw.kops_sparse_dsd, out, a, b, layout; keywords...)

"[`sdd!`](@ref) into a new array."
function sdd(a::AbstractArray, b::AbstractArray, layout::Layout; keywords...)
    dims = sparse_size(layout, broadcast_size(batch_size(a), batch_size(b)))
    return sdd!(allocate(a, eltype(a), dims), a, b, layout; keywords...)
end

"[`dsd!`](@ref) into a new array."
function dsd(
    a::AbstractArray, b::AbstractArray, layout::Layout; transpose_sparse::Bool=false, keywords...
)
    rows = matrix_size(layout)[transpose_sparse ? 2 : 1]
    dims = (rows, size(b, 2), broadcast_size(batch_size(a, layout), batch_size(b))...)
    return dsd!(allocate(a, eltype(a), dims), a, b, layout; transpose_sparse, keywords...)
end

"[`dds!`](@ref) into a new array."
function dds(
    a::AbstractArray, b::AbstractArray, layout::Layout; transpose_sparse::Bool=false, keywords...
)
    columns = matrix_size(layout)[transpose_sparse ? 1 : 2]
    dims = (size(a, 1), columns, broadcast_size(batch_size(b, layout), batch_size(a))...)
    return dds!(allocate(a, eltype(a), dims), a, b, layout; transpose_sparse, keywords...)
end

function sparse_softmax_opts(
    call::Call;
    scale::Real=1, bias=nothing, key_bias=nothing, mask=nothing, causal::Bool=false,
    q_position::Maybe{Integer}=nothing, nan_if_hidden::Bool=false,
)
    return Ref(Raw.kops_sparse_softmax_opts(;
        scale=optional_f64(scale), bias=input(call, :bias, bias),
        key_bias=input(call, :key_bias, key_bias), mask=input(call, :mask, mask), causal,
        q_position=optional_i64(q_position), nan_if_hidden,
    ))
end

"""
    sparse_softmax!(out, x, layout; scale=1, bias, key_bias, mask, causal=false, q_position,
                    nan_if_hidden=false, exec)

Write the softmax of `scale * x .+ bias .+ key_bias` over the stored entries of each column to
`out`, which may be `x`, and return it. As in attention's scores, rows are keys and columns queries.

- `bias` and `mask` are dense, and broadcast to `(rows, columns, H, Z)`; `key_bias` to `(rows, Z)`.
- `causal` hides the rows `j > i + q_position` of column `i`. `q_position` is `rows - columns` by
  default.
- A column with nothing kept gives zeros, or `NaN` with `nan_if_hidden`.
"""
function sparse_softmax!(
    out::AbstractArray, x::AbstractArray, layout::Layout; exec::Exec=Exec(), options...
)
    call = Call()
    opts = sparse_softmax_opts(call; options...)
    arguments = (input(call, :x, x), handle(call, layout), output(call, :out, out), opts)
    launch(call, Raw.kops_sparse_softmax, arguments, exec)
    return out
end

"[`sparse_softmax!`](@ref) into a new array."
function sparse_softmax(x::AbstractArray, layout::Layout; keywords...)
    return sparse_softmax!(allocate(x), x, layout; keywords...)
end

"""
    sparse_softmax_backward!(dx, dout, out, layout; keywords...)

Write the gradient of `x` to `dx`, and return it. `out` is the result of [`sparse_softmax!`](@ref)
with the same keywords, and `dout` is its gradient. `dx` may be either of them.
"""
function sparse_softmax_backward!(
    dx::AbstractArray, dout::AbstractArray, out::AbstractArray, layout::Layout;
    exec::Exec=Exec(), options...,
)
    call = Call()
    inputs = (input(call, :dout, dout), input(call, :out, out), handle(call, layout))
    arguments = (inputs..., output(call, :dx, dx), sparse_softmax_opts(call; options...))
    launch(call, Raw.kops_sparse_softmax_backward, arguments, exec)
    return dx
end

"[`sparse_softmax_backward!`](@ref) into a new array."
function sparse_softmax_backward(
    dout::AbstractArray, out::AbstractArray, layout::Layout; keywords...
)
    return sparse_softmax_backward!(allocate(dout), dout, out, layout; keywords...)
end
