# Matmul, add and softmax.

const ACTIVATIONS = (
    none=Raw.KOPS_ACTIVATION_NONE, relu=Raw.KOPS_ACTIVATION_RELU, gelu=Raw.KOPS_ACTIVATION_GELU,
    gelu_tanh=Raw.KOPS_ACTIVATION_GELU_TANH, silu=Raw.KOPS_ACTIVATION_SILU,
)

as_scale(scale) = scale
as_scale(scale::Real) = Float32[scale]

"""
    matmul!(out, a, b; alpha=1, beta=0, bias, activation=:none, scale_a, scale_b, tf32=false, exec)

Write `activation.(alpha * (a * b) + beta * out .+ bias)` to `out`, and return it. `a` is
`(M, K, batch...)` and `b` is `(K, N, batch...)`; batch axes broadcast, and either may be a vector.

- `beta = 0` never reads `out`.
- `activation` is `:none`, `:relu`, `:gelu` (with erf), `:gelu_tanh` or `:silu`.
- `scale_a` and `scale_b` scale 8-bit inputs: one number, or a `Float32` for each row of `a` and
  for each column of `b`.
- `tf32` lets `Float32` inputs be rounded to tf32 where that is faster.
"""
function matmul!(
    out::AbstractArray, a::AbstractArray, b::AbstractArray;
    alpha::Real=1, beta::Real=0, bias=nothing, activation::Symbol=:none,
    scale_a=nothing, scale_b=nothing, tf32::Bool=false, exec::Exec=Exec(),
)
    # With its axes reversed a matrix is its transpose, and (a * b)' = b' * a'.
    call = Call()
    opts = Raw.kops_matmul_opts(;
        alpha=optional_f64(alpha), beta, bias=input(call, :bias, bias),
        scale_a=input(call, :scale_b, as_scale(scale_b)),
        scale_b=input(call, :scale_a, as_scale(scale_a)),
        activation=choose(:activation, ACTIVATIONS, activation), tf32,
    )
    tensors = (input(call, :b, b), input(call, :a, a), output(call, :out, out))
    launch(call, Raw.kops_matmul, (tensors..., Ref(opts)), exec; reword=with_operands_swapped)
    return out
end

function product_type(T::Type, is_scaled::Bool)
    T === Int8 && !is_scaled && return Int32
    return element_type(:a, T).bits == 8 ? Float32 : T
end

function product_size(a::AbstractArray, b::AbstractArray)
    rows = ndims(a) > 1 ? (size(a, 1),) : ()
    columns = ndims(b) > 1 ? (size(b, 2),) : ()
    return (rows..., columns..., broadcast_size(batch_size(a), batch_size(b))...)
end

"""
    matmul(a, b; out_type, keywords...)

[`matmul!`](@ref) into a new array. Its element type `out_type` is by default that of `a`, but
`Int32` for unscaled `Int8`, and `Float32` for other 8-bit inputs.
"""
function matmul(
    a::AbstractArray, b::AbstractArray;
    out_type::Maybe{Type}=nothing, beta::Real=0, scale_a=nothing, scale_b=nothing,
    keywords...,
)
    iszero(beta) || invalid(:beta, "0, since only matmul! has an `out` to read", beta)
    T = @something out_type product_type(eltype(a), scale_a !== nothing || scale_b !== nothing)
    return matmul!(allocate(a, T, product_size(a, b)), a, b; scale_a, scale_b, keywords...)
end

"""
    add!(out, x, y; exec)

Write `x .+ y` to `out`, which may be `x` or `y`, and return it. All have one float type.
"""
function add!(out::AbstractArray, x::AbstractArray, y::AbstractArray; exec::Exec=Exec())
    call = Call()
    tensors = (input(call, :x, x), input(call, :y, y), output(call, :out, out))
    launch(call, Raw.kops_add, tensors, exec)
    return out
end

"[`add!`](@ref) into a new array."
function add(x::AbstractArray, y::AbstractArray; exec::Exec=Exec())
    return add!(allocate(x, eltype(x), broadcast_size(size(x), size(y))), x, y; exec)
end

function softmax_opts(
    call::Call, rank::Int;
    dims::Integer=1, scale::Real=1, bias=nothing, mask=nothing, log::Bool=false,
)
    1 <= dims <= rank || invalid(:dims, "one of the array's $rank axes", dims)
    return Ref(Raw.kops_softmax_opts(;
        axis=optional_i64(rank - Int(dims)), scale=optional_f64(scale),
        bias=input(call, :bias, bias), mask=input(call, :mask, mask), log,
    ))
end

"""
    softmax!(out, x=out; dims=1, scale=1, bias, mask, log=false, exec)

Write the softmax of `scale * x .+ bias` along axis `dims` to `out`, and return it. `mask`
broadcasts, and `true` keeps an entry. A slice with nothing kept gives zeros (with `log`, `-Inf`).
"""
function softmax!(out::AbstractArray, x::AbstractArray=out; exec::Exec=Exec(), options...)
    call = Call()
    opts = softmax_opts(call, ndims(x); options...)
    launch(call, Raw.kops_softmax, (input(call, :x, x), output(call, :out, out), opts), exec)
    return out
end

"[`softmax!`](@ref) into a new array."
softmax(x::AbstractArray; keywords...) = softmax!(allocate(x), x; keywords...)

"""
    softmax_backward!(dx, dout, out; keywords...)

Write the gradient of `x` to `dx`, and return it. `out` is the result of [`softmax!`](@ref) with the
same keywords, and `dout` is its gradient. `dx` may be either of them.
"""
function softmax_backward!(
    dx::AbstractArray, dout::AbstractArray, out::AbstractArray; exec::Exec=Exec(), options...
)
    call = Call()
    opts = softmax_opts(call, ndims(out); options...)
    tensors = (input(call, :dout, dout), input(call, :out, out), output(call, :dx, dx))
    launch(call, Raw.kops_softmax_backward, (tensors..., opts), exec)
    return dx
end

"[`softmax_backward!`](@ref) into a new array."
function softmax_backward(dout::AbstractArray, out::AbstractArray; keywords...)
    return softmax_backward!(allocate(dout), dout, out; keywords...)
end
