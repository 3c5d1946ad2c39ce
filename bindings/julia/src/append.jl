"""
    append_kv!(k_cache, v_cache, k, v, cache_lens; starts, lens, page_table, exec)

Copy new keys and values, batched or packed, into caches `(D, Hk, S, B)`, and return
`(; k_cache, v_cache)`. Those of sequence `b` follow its first `cache_lens[b]` tokens. `cache_lens`
is not advanced. `starts` and `lens` place the new tokens in `k` and `v`, and `page_table` makes the
caches paged, all as in [`attention!`](@ref).
"""
function append_kv!(
    k_cache::AbstractArray, v_cache::AbstractArray, k::AbstractArray, v::AbstractArray,
    cache_lens::AbstractArray;
    starts=nothing, lens=nothing, page_table=nothing, exec::Exec=Exec(),
)
    call = Call()
    opts = Raw.kops_append_kv_opts(;
        starts=input(call, :starts, starts), lens=input(call, :lens, lens),
        page_table=input(call, :page_table, page_table),
    )
    inputs = (input(call, :k, k), input(call, :v, v), input(call, :cache_lens, cache_lens))
    caches = (output(call, :k_cache, k_cache), output(call, :v_cache, v_cache))
    launch(call, Raw.kops_append_kv, (inputs..., caches..., Ref(opts)), exec)
    return (; k_cache, v_cache)
end
