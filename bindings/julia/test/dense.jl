@testset "matmul" begin
    a, b, bias = noise(5, 7), noise(7, 3), noise(5)
    for T in (Float16, Float32, Float64)
        product = Kops.matmul(Matrix{T}(a), Matrix{T}(b))
        @test product isa Matrix{T}
        @test Matrix{Float64}(product) ≈ a * b rtol = 8 * eps(T)
    end
    @test Kops.matmul(b', a') ≈ b' * a'
    @test Kops.matmul(a, b[:, 1]) ≈ a * b[:, 1]
    @test Kops.matmul(bias, a) ≈ a' * bias
    @test Kops.matmul(Matrix{Float16}(a), Matrix{Float16}(b); out_type=Float32) isa Matrix{Float32}

    left, right = noise(5, 7, 2), noise(7, 3, 1, 4)
    batched = Kops.matmul(left, right)
    @test size(batched) == (5, 3, 2, 4)
    @test batched[:, :, 2, 3] ≈ left[:, :, 2] * right[:, :, 1, 3]

    out = noise(5, 3)
    expected = max.(2 * a * b + 3 * out .+ bias, 0)
    @test Kops.matmul!(out, a, b; alpha=2, beta=3, bias, activation=:relu, tf32=true) === out
    @test out ≈ expected
    values_at_one = (:gelu => 0.841344746, :gelu_tanh => 0.841191991, :silu => 0.731058579)
    for (activation, at_one) in values_at_one
        @test Kops.matmul(ones(1, 1), ones(1, 1); activation)[1] ≈ at_one
    end
end

@testset "int8 matmul" begin
    a, b = Int8[1 2; 3 4; 5 -6], Int8[100 -100; 100 7]
    exact = [300 -86; 700 -272; -100 -542]
    @test Kops.matmul(a, b)::Matrix{Int32} == exact
    scale_a, scale_b = Float32[1, 2, 4], Float32[0.5, 8]
    @test Kops.matmul(a, b; scale_a, scale_b)::Matrix{Float32} == scale_a .* exact .* scale_b'
    @test Kops.matmul(a, b; scale_a=0.5) == exact / 2
    @refuses InvalidError r"^scale_a: .* shape \(3,\)" Kops.matmul(a, b; scale_a=scale_b)
end

@testset "errors name the caller's arguments and sizes" begin
    a, b, out = noise(2, 3), noise(4, 5), ones(2, 5)
    message = "a: expected 4 columns to match the rows of b (4, 5), got (2, 3)"
    @refuses InvalidError message Kops.matmul!(out, a, b)
    @test out == ones(2, 5)
    @refuses InvalidError "(2, 2) (that of a * b), got (2, 5)" Kops.matmul!(out, a, a')
    @refuses InvalidError "apart from a" Kops.matmul!(a, a, ones(3, 3))
    @refuses InvalidError "beta" Kops.matmul(a, a'; beta=1)
    @refuses InvalidError "got :tanh" Kops.matmul(a, a'; activation=:tanh)
    @refuses InvalidError "with x (2, 3), got (4, 5)" Kops.add(a, b)
    @refuses InvalidError "dims" Kops.softmax(a; dims=0)
    @refuses InvalidError "dims" Kops.softmax(a; dims=3)
end

@testset "add" begin
    x, y = noise(3), noise(1, 4)
    @test Kops.add(x, y) == x .+ y
end

@testset "softmax" begin
    x, bias, dout = noise(4, 3), noise(4), noise(4, 3)
    mask = BitArray([1 1 0; 1 0 0; 0 1 0; 1 1 0])
    @test Kops.softmax(x) ≈ reference_softmax(x)
    @test Kops.softmax(x; dims=2, log=true) ≈ log.(reference_softmax(x; dims=2))
    @test Kops.softmax!(copy(x)) ≈ reference_softmax(x)

    masked(x) = reference_softmax(hidden_unless(mask, 0.5 * x .+ bias))
    out = Kops.softmax(x; scale=0.5, bias, mask)
    @test out ≈ masked(x)
    dx = Kops.softmax_backward(dout, out; scale=0.5, bias, mask)
    @test is_gradient(dx, x -> sum(dout .* masked(x)), x)
    dx = Kops.softmax_backward(dout, Kops.softmax(x; dims=2, log=true); dims=2, log=true)
    @test is_gradient(dx, x -> sum(dout .* log.(reference_softmax(x; dims=2))), x)
end
