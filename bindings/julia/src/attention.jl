# Attention and its gradients.

function attention_opts(
    call::Call;
    scale::Maybe{Real}=nothing, softcap::Maybe{Real}=nothing, causal::Bool=false,
    window::NTuple{2,Maybe{Integer}}=(nothing, nothing), q_position::Maybe{Integer}=nothing,
    bias=nothing, mask=nothing, alibi_slopes=nothing, sinks=nothing, layout::Maybe{Layout}=nothing,
    q_starts=nothing, q_lens=nothing, k_starts=nothing, k_lens=nothing, page_table=nothing,
    max_q_len::Maybe{Integer}=nothing, max_k_len::Maybe{Integer}=nothing,
    dropout::Real=0, seed::Maybe{Union{Integer,AbstractArray}}=nothing,
)
    seed === nothing && !iszero(dropout) && (seed = rand(UInt64))
    return Ref(Raw.kops_attention_opts(;
        scale=optional_f64(scale), softcap=something(softcap, 0), causal,
        window_left=optional_i64(window[1]), window_right=optional_i64(window[2]),
        q_position=optional_i64(q_position),
        bias=input(call, :bias, bias), mask=input(call, :mask, mask),
        alibi_slopes=input(call, :alibi_slopes, alibi_slopes), sinks=input(call, :sinks, sinks),
        q_starts=input(call, :q_starts, q_starts), q_lens=input(call, :q_lens, q_lens),
        k_starts=input(call, :k_starts, k_starts), k_lens=input(call, :k_lens, k_lens),
        page_table=input(call, :page_table, page_table),
        max_q_len=something(max_q_len, 0), max_k_len=something(max_k_len, 0),
        layout=handle(call, layout), dropout, seed=seed isa Integer ? seed % UInt64 : UInt64(0),
        seed_tensor=input(call, :seed, seed isa Integer ? nothing : seed),
    ))
end

"The heads of the queries and of the keys, for arrays in which they share the features' axis."
function head_counts(nheads::Integer, q::AbstractArray, k::AbstractArray)
    nheads > 0 || invalid(:nheads, "at least 1", nheads)
    head_size = size(split_heads(:q, q, nheads), 1)
    if head_size == 0 || size(k, 1) == 0 || size(k, 1) % head_size != 0
        invalid(:k, "a first axis of one or more heads of $head_size features", size(k))
    end
    return Int(nheads), size(k, 1) ÷ head_size
end

head_counts(::Nothing, ::AbstractArray, ::AbstractArray) = nothing, nothing

function split_heads(name::Symbol, x::AbstractArray, heads::Integer)
    if !(2 <= ndims(x) <= 3) || size(x, 1) % heads != 0
        invalid(name, "(D * $heads, S, B) or packed (D * $heads, T), given nheads", size(x))
    end
    return reshape(x, size(x, 1) ÷ Int(heads), Int(heads), size(x)[2:end]...)
end

split_heads(::Symbol, x::AbstractArray, ::Nothing) = x

"""
    attention!(out, q, k, v; lse=nothing, nheads=nothing, options..., exec)

Write `v * softmax(scale * k' * q)` of each head to `out`, without storing the scores, and return
it. `q` is `(D, H, Sq, B)`, `k` is `(D, Hk, Sk, B)`, `v` is `(Dv, Hk, Sk, B)` and `out` is
`(Dv, H, Sq, B)`; `Hk` divides `H`. Packed sequences have no `B`. With `nheads = H`, the first two
axes of all four are one, as in NNlib's `dot_product_attention`.

`lse` receives the log of each denominator: `(Sq, H, B)`, or `(T, H)` for packed queries.

Query `i` sits at key `p = i + q_position`. The options are:

- `scale`: by default `1 / sqrt(D)`. `softcap`: a score `s` becomes `softcap * tanh(s / softcap)`.
- `causal`: hide the keys after `p`. `window = (left, right)`: show only keys `p - left` to
  `p + right`; `nothing` is no bound. `q_position`: by default `Sk - Sq`.
- `bias` and `mask` broadcast to `(Sk, Sq, H, B)`; `true` keeps a key. `layout`: a [`Layout`](@ref)
  of the blocks of that matrix.
- `alibi_slopes`: `(H,)` or `(H, B)`. `sinks`: `(H,)`, one more logit for each head.
- `dropout`, and its `seed`: an integer, or an array of one `Int64`. By default a random one.
- `q_starts`, `q_lens`, `k_starts`, `k_lens`: sequence `b` is tokens `starts[b] .+ (1:lens[b])`, so
  **starts are offsets from 0**. Packed arrays need `starts`; without `lens` it is `B + 1` running
  offsets, `cumsum([0; lens])`.
- `page_table`: `(max_pages, B)` **offsets from 0** along the last axis of `k` and `v`, which are
  then `(D, Hk, page_size, pages)`. It needs `k_lens`.
- `max_q_len`, `max_k_len`: hints of the longest sequences, which change only the speed.
"""
function attention!(
    out::AbstractArray, q::AbstractArray, k::AbstractArray, v::AbstractArray;
    lse=nothing, nheads::Maybe{Integer}=nothing, exec::Exec=Exec(), options...,
)
    call = Call()
    heads, key_heads = head_counts(nheads, q, k)
    arguments = (
        input(call, :q, split_heads(:q, q, heads)),
        input(call, :k, split_heads(:k, k, key_heads)),
        input(call, :v, split_heads(:v, v, key_heads)),
        output(call, :out, split_heads(:out, out, heads)),
        output(call, :lse, lse),
        attention_opts(call; options...),
    )
    launch(call, Raw.kops_attention, arguments, exec)
    return out
end

is_packed(x::AbstractArray, nheads) = ndims(x) == (nheads === nothing ? 3 : 2)

"The library leaves the packed tokens outside every sequence untouched, so they start as zeros."
function allocate_tokens(like::AbstractArray, nheads, T::Type=eltype(like), dims::Dims=size(like))
    result = allocate(like, T, dims)
    return is_packed(like, nheads) ? clear!(result) : result
end

function allocate_out(q::AbstractArray, k::AbstractArray, v::AbstractArray, nheads)
    heads, key_heads = head_counts(nheads, q, k)
    features = nheads === nothing ? size(v, 1) : size(v, 1) ÷ key_heads * heads
    return allocate_tokens(q, nheads, eltype(q), (features, size(q)[2:end]...))
end

"[`attention!`](@ref) into a new array."
function attention(
    q::AbstractArray, k::AbstractArray, v::AbstractArray;
    nheads::Maybe{Integer}=nothing, keywords...,
)
    return attention!(allocate_out(q, k, v, nheads), q, k, v; nheads, keywords...)
end

"""
    attention_with_lse(q, k, v; keywords...) -> (; out, lse)

[`attention!`](@ref) into two new arrays, which the backward pass and merging need.
"""
function attention_with_lse(
    q::AbstractArray, k::AbstractArray, v::AbstractArray;
    nheads::Maybe{Integer}=nothing, keywords...,
)
    out = allocate_out(q, k, v, nheads)
    queries = split_heads(:q, q, nheads)
    dims = (size(queries, 3), size(queries, 2), size(queries)[4:end]...)
    lse = allocate_tokens(q, nheads, eltype(q) === Float64 ? Float64 : Float32, dims)
    attention!(out, q, k, v; lse, nheads, keywords...)
    return (; out, lse)
end

"""
    attention_backward!(dq, dk, dv, dout, q, k, v, out, lse; dlse, dbias, dsinks, keywords...)

Write the gradients of [`attention!`](@ref), and return `(; dq, dk, dv, dbias, dsinks)`. It takes
the forward call's arrays and options, its `seed` included, and the gradients of its results: `dout`
and optionally `dlse`. `dbias` and `dsinks` are written if they are given. Keys cannot be paged.
"""
function attention_backward!(
    dq::AbstractArray, dk::AbstractArray, dv::AbstractArray, dout::AbstractArray,
    q::AbstractArray, k::AbstractArray, v::AbstractArray, out::AbstractArray, lse::AbstractArray;
    dlse=nothing, dbias=nothing, dsinks=nothing, nheads::Maybe{Integer}=nothing,
    dropout::Real=0, seed=nothing, exec::Exec=Exec(), options...,
)
    if seed === nothing && !iszero(dropout)
        invalid(:seed, "that of the forward call, to repeat its dropout", "nothing")
    end
    call = Call()
    heads, key_heads = head_counts(nheads, q, k)
    arguments = (
        input(call, :dout, split_heads(:dout, dout, heads)),
        input(call, :q, split_heads(:q, q, heads)),
        input(call, :k, split_heads(:k, k, key_heads)),
        input(call, :v, split_heads(:v, v, key_heads)),
        input(call, :out, split_heads(:out, out, heads)),
        input(call, :lse, lse),
        input(call, :dlse, dlse),
        output(call, :dq, split_heads(:dq, dq, heads)),
        output(call, :dk, split_heads(:dk, dk, key_heads)),
        output(call, :dv, split_heads(:dv, dv, key_heads)),
        output(call, :dbias, dbias),
        output(call, :dsinks, dsinks),
        attention_opts(call; dropout, seed, options...),
    )
    launch(call, Raw.kops_attention_backward, arguments, exec)
    return (; dq, dk, dv, dbias, dsinks)
end

"""
    attention_backward(dout, q, k, v, out, lse; bias_grad=false, keywords...)

[`attention_backward!`](@ref) into new arrays. `dbias` is `nothing` unless `bias_grad` asks for it,
and `dsinks` is `nothing` without `sinks`.
"""
function attention_backward(
    dout::AbstractArray, q::AbstractArray, k::AbstractArray, v::AbstractArray,
    out::AbstractArray, lse::AbstractArray;
    bias_grad::Bool=false, nheads::Maybe{Integer}=nothing, bias=nothing, sinks=nothing, keywords...,
)
    bias_grad && bias === nothing && invalid(:bias_grad, "false when there is no bias", true)
    dq, dk, dv = map(x -> allocate_tokens(x, nheads), (q, k, v))
    dbias = bias_grad && bias isa AbstractArray ? allocate(bias) : nothing
    dsinks = sinks isa AbstractArray ? allocate(sinks) : nothing
    return attention_backward!(
        dq, dk, dv, dout, q, k, v, out, lse; dbias, dsinks, nheads, bias, sinks, keywords...
    )
end
