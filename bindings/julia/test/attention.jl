# Every extent differs, so that no two axes can be confused: D 8, Dv 6, H 4, Hk 2, Sq 5, Sk 7, B 3.
q, k, v = noise(8, 4, 5, 3), noise(8, 2, 7, 3), noise(6, 2, 7, 3)
plain = reference_attention(q, k, v)
distance = [j - i for j in 1:7, i in 1:5]

@testset "types, and NNlib's shapes" begin
    for T in (Float16, Float32, Float64)
        out, lse = Kops.attention_with_lse(Array{T}(q), Array{T}(k), Array{T}(v))
        @test out isa Array{T,4}
        @test Array{Float64}(out) ≈ plain.out rtol = 16 * eps(T)
        @test Array{Float64}(lse) ≈ plain.lse rtol = 16 * eps(T)
    end

    joined(x) = reshape(x, :, size(x, 3), size(x, 4))
    inputs = (joined(q), joined(k), joined(v))
    out, lse = Kops.attention_with_lse(inputs...; nheads=4)
    @test out ≈ joined(plain.out)
    @test lse ≈ plain.lse
    expected = Kops.attention_backward(plain.out, q, k, v, plain...)
    @test Kops.attention_backward(out, inputs..., out, lse; nheads=4).dk ≈ joined(expected.dk)
    @refuses InvalidError "q: expected (D * 5, S, B)" Kops.attention(inputs...; nheads=5)

    padded = zeros(30, 5, 3)
    Kops.attention!(view(padded, 3:26, :, :), inputs...; nheads=4)
    @test padded[3:26, :, :] ≈ out
end

@testset "options" begin
    bias, mask = noise(7, 5, 4), noise(7, 5, 1, 3) .> -1
    alibi_slopes, sinks = abs.(noise(4, 3)), noise(4)
    cases = (
        (; causal=true) => (s, h, b) -> hidden_unless(distance .<= 2, s),
        (; causal=true, q_position=0) => (s, h, b) -> hidden_unless(distance .<= 0, s),
        (; window=(1, 2)) => (s, h, b) -> hidden_unless(1 .<= distance .<= 4, s),
        (; scale=1, softcap=2) => (s, h, b) -> 2 * tanh.(sqrt(8) * s / 2),
        (; bias, mask) => (s, h, b) -> hidden_unless(mask[:, :, 1, b], s + bias[:, :, h]),
        (; alibi_slopes) => (s, h, b) -> s - alibi_slopes[h, b] * abs.(distance .- 2),
    )
    for (options, adjust) in cases
        @test Kops.attention(q, k, v; options...) ≈ reference_attention(q, k, v; adjust).out
    end
    @test Kops.attention(q, k, v; sinks) ≈ reference_attention(q, k, v; sinks).out
    @refuses InvalidError "q (8, 4, 5, 3)" Kops.attention(q, noise(8, 3, 7, 3), noise(6, 3, 7, 3))
end

@testset "dropout" begin
    dropped = Kops.attention(q, k, v; dropout=0.5, seed=-7)
    @test !(dropped ≈ plain.out)
    @test Kops.attention(q, k, v; dropout=0.5, seed=[-7]) == dropped
    @test Kops.attention(q, k, v; dropout=0.5) != Kops.attention(q, k, v; dropout=0.5)

    dv = Kops.attention_backward(dropped, q, k, v, dropped, plain.lse; dropout=0.5, seed=-7).dv
    @test is_gradient(dv, v -> sum(dropped .* Kops.attention(q, k, v; dropout=0.5, seed=-7)), v)
    @refuses InvalidError "seed" Kops.attention_backward(dropped, q, k, v, plain...; dropout=0.5)
end

@testset "packed sequences" begin
    starts, lens = [4, 0], [1, 3]
    keys, values = reshape(k, 8, 2, 21), reshape(v, 6, 2, 21)
    options = (; q_starts=starts, q_lens=lens, k_starts=0:7:14, max_q_len=3, max_k_len=7)
    out, lse = Kops.attention_with_lse(q[:, :, :, 1], keys, values; options...)
    for b in 1:2
        tokens = starts[b] .+ (1:lens[b])
        expected = reference_attention(q[:, :, tokens, 1:1], k[:, :, :, b:b], v[:, :, :, b:b])
        @test out[:, :, tokens] ≈ expected.out[:, :, :, 1]
        @test lse[tokens, :] ≈ expected.lse[:, :, 1]
    end
    @test iszero(out[:, :, 4]) && iszero(lse[4, :])
    grads = Kops.attention_backward(out .+ 1, q[:, :, :, 1], keys, values, out, lse; options...)
    @test iszero(grads.dq[:, :, 4]) && !iszero(grads.dq[:, :, 5])
    @test iszero(grads.dk[:, :, 15:21]) && iszero(grads.dv[:, :, 15:21])
    @refuses InvalidError "k_lens[3]: expected 0 to 7" Kops.attention(q, k, v; k_lens=[7, 7, 8])
end

@testset "gradients" begin
    bias, sinks = noise(7, 5), noise(4)
    dout, dlse = noise(6, 4, 5, 3), noise(5, 4, 3)
    function loss(q, k, v, bias, sinks)
        out, lse = reference_attention(q, k, v; sinks, adjust=(s, h, b) -> s + bias)
        return sum(out .* dout) + sum(lse .* dlse)
    end
    forward = Kops.attention_with_lse(q, k, v; bias, sinks)
    grads = Kops.attention_backward(dout, q, k, v, forward...; dlse, bias, sinks, bias_grad=true)
    inputs = (q, k, v, bias, sinks)
    for i in 1:5
        @test is_gradient(grads[i], x -> loss(Base.setindex(inputs, x, i)...), inputs[i])
    end
    arrays = (dout, q, k, v, plain...)
    @refuses InvalidError "bias_grad" Kops.attention_backward(arrays...; bias_grad=true)
end

@testset "merging" begin
    parts = [Kops.attention_with_lse(q, k[:, :, part, :], v[:, :, part, :]) for part in (1:3, 4:7)]
    outs, lses = first.(parts), last.(parts)
    merged = Kops.merge_attention(outs, lses)
    @test merged.out ≈ plain.out
    @test merged.lse ≈ plain.lse
    @test Kops.merge_attention!(outs[1], Tuple(outs), Tuple(lses)) ≈ plain.out
    @refuses InvalidError "lses: expected 2 parts" Kops.merge_attention(outs, lses[1:1])
    @refuses InvalidError "outs: expected at least 1" Kops.merge_attention((), ())
end

@testset "a paged cache" begin
    page_table = Int32[5 0 3; 1 4 2]
    caches = (fill(NaN, 8, 2, 4, 6), fill(NaN, 6, 2, 4, 6))
    Kops.append_kv!(caches..., k, v, [0, 0, 0]; lens=[3, 3, 3], page_table)
    Kops.append_kv!(caches..., k, v, [3, 3, 3]; starts=[3, 3, 3], page_table)
    @test caches[1][:, :, :, 6] == k[:, :, 1:4, 1]
    @test Kops.attention(q, caches...; page_table, k_lens=[7, 7, 7]) ≈ plain.out

    page_table[2, 3] = 6
    @refuses InvalidError "page_table[2, 3]" Kops.append_kv!(caches..., k, v, [0, 0, 0]; page_table)
end
