grid = Bool[1 0; 0 1; 1 1]
layout = Layout(grid, 16)
kept = repeat(grid; inner=(16, 16))

@testset "layouts" begin
    @test (size(layout), Kops.block_size(layout), Kops.block_count(layout)) == ((3, 2), 16, 4)
    @test Array(layout) == grid
    @test repr(layout) == "Kops.Layout(3×2 blocks of 16, 4 kept)"
    @test Kops.prepare(layout, Device(:cpu)) === layout
    @test deepcopy(layout) === layout
    @refuses InvalidError "block_size" Layout(grid, 24)
    @refuses InvalidError "grid[1, 2]" Layout([1 2; 0 1], 16)
    @refuses InvalidError "(rows, columns, H)" Layout([true], 16)

    destroyed, tokens = Layout(trues(1, 1), 16), noise(2, 1, 16, 1)
    finalize(destroyed)
    @refuses InvalidError "a live layout" Kops.attention(tokens, tokens, tokens; layout=destroyed)
end

@testset "storage" begin
    dense = noise(48, 32, 2, 3)
    sparse = Kops.from_dense(dense, layout)
    @test size(sparse) == (16, 16, 8, 3)
    @test sparse[:, :, 6, 3] == dense[33:48, 1:16, 2, 3]
    @test Kops.to_dense(sparse, layout) == dense .* kept
    bits = Kops.to_dense(reinterpret(Core.BFloat16, ones(UInt16, 16, 16, 4)), layout)
    @test reinterpret(UInt16, bits) == kept
    @refuses InvalidError "dense: expected" Kops.from_dense(noise(32, 48), layout)
    @refuses InvalidError "sparse: expected" Kops.to_dense(noise(16, 16, 5), layout)
end

@testset "products" begin
    a, b = noise(48, 5), noise(5, 32)
    matrix = (a * b) .* kept
    sparse = Kops.sdd(a, b, layout)
    @test Kops.to_dense(sparse, layout) ≈ matrix
    @test Kops.sdd(b', a', layout; transpose_sparse=true) ≈ sparse
    @test Kops.dsd(sparse, b', layout; tf32=true) ≈ matrix * b'
    @test Kops.dsd(sparse, a, layout; transpose_sparse=true) ≈ matrix' * a
    @test Kops.dds(a', sparse, layout) ≈ a' * matrix
    @test Kops.dds(b, sparse, layout; transpose_sparse=true) ≈ b * matrix'
    @refuses InvalidError "b: expected 32 rows" Kops.dsd(sparse, a, layout)

    per_head, batch = Layout(cat(grid, .!grid; dims=3), 16), noise(48, 5, 1, 3)
    sparse = Kops.sdd(batch, b, per_head)
    matrix = (batch[:, :, 1, 3] * b) .* .!kept
    @test Kops.to_dense(sparse, per_head)[:, :, 2, 3] ≈ matrix
    @test Kops.dsd(sparse, b', per_head)[:, :, 2, 3] ≈ matrix * b'
end

@testset "softmax" begin
    x, bias, key_bias, mask = noise(48, 32), noise(48, 32), noise(48), noise(48, 32) .> -1
    visible = kept .& mask .& [j <= i + 3 for j in 1:48, i in 1:32]
    expected(x) = reference_softmax(hidden_unless(visible, 0.5 * x + bias .+ key_bias))
    options = (; scale=0.5, bias, key_bias, mask, causal=true, q_position=3)
    sparse = Kops.from_dense(x, layout)
    out = Kops.sparse_softmax(sparse, layout; options...)
    @test Kops.to_dense(out, layout) ≈ expected(x)

    dout = noise(48, 32)
    dx = Kops.sparse_softmax_backward(Kops.from_dense(dout, layout), out, layout; options...)
    @test is_gradient(Kops.to_dense(dx, layout), x -> sum(dout .* expected(x)), x)

    @test all(isnan, Kops.sparse_softmax!(sparse, sparse, layout; mask=[false], nan_if_hidden=true))
end

@testset "attention" begin
    q, k, v = noise(4, 1, 32, 1), noise(4, 1, 48, 1), noise(3, 1, 48, 1)
    expected = reference_attention(q, k, v; adjust=(s, h, b) -> hidden_unless(kept, s))
    @test Kops.attention(q, k, v; layout) ≈ expected.out
end

@testset "exit leaves layouts to the threads that may still use them" begin
    # Whatever the order of the finalizers, one of these two runs after the layout's.
    program = """
        using Kops
        tell(_) = Core.println(layout.handle == C_NULL ? "freed" : "live")
        before = finalizer(tell, Ref(0))
        layout = Kops.Layout(trues(1, 1), 16)
        after = finalizer(tell, Ref(0))
    """
    julia = `$(Base.julia_cmd()) --startup-file=no --project=$(Base.active_project())`
    @test readlines(`$julia --eval $program`) == ["live", "live"]
end
