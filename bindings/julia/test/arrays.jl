# A write through each kind of view must land in its parent, which no copy could do.
@testset "views are written in place, and read where they lie" begin
    views = (
        x -> view(x, 2:4, 6:-2:1),
        x -> view(x, 3, :),
        x -> view(x, 5:2:15),
        adjoint,
        x -> transpose(view(x, 1:2:5, 2)),
        x -> view(x', 2:3, 2:5),
        x -> PermutedDimsArray(reshape(x, 2, 3, 6), (3, 1, 2)),
        x -> reshape(view(x, 1:4, 2:3), 2, 2, 2),
        x -> reinterpret(Float64, reinterpret(Int64, x)),
    )
    for wrap in views
        actual = noise(6, 6)
        expected = copy(actual)
        target = wrap(expected)
        foreach(index -> target[index] *= 2, eachindex(target))
        Kops.add!(wrap(actual), wrap(actual), wrap(actual))
        @test actual == expected
    end
end

@testset "arrays that are not strided" begin
    x = noise(4, 3)
    @test Kops.add(view(x, [4, 1, 2], :), 1.0:3.0) == x[[4, 1, 2], :] .+ (1.0:3.0)
    @test Kops.add(reshape(view(x, 1:3, :), 9), [1.0]) == vec(x[1:3, :]) .+ 1
    @refuses InvalidError "out: expected a strided array" Kops.add!(view(x, [1, 3], :), x, x)
end

@testset "element types and empty arrays" begin
    @refuses UnsupportedError "x: expected floats" Kops.softmax(ComplexF64[1, 2])
    @refuses UnsupportedError "got Union" Kops.softmax(Union{Float32,Float64}[1.0, 2.0])
    @refuses InvalidError "bias: expected an array" Kops.softmax([1.0]; bias="none")
    @test Kops.matmul(zeros(2, 0), zeros(0, 3)) == zeros(2, 3)
    @test size(Kops.softmax(zeros(0, 3))) == (0, 3)
    @test Kops.add(fill(1.0), fill(2.0)) == fill(3.0)

    bf16(bits) = reinterpret(Core.BFloat16, bits)
    @test reinterpret(UInt16, Kops.add(bf16([0x3f80]), bf16([0x4000]))) == [0x4040]  # 1 + 2
end

primitive type E4M3 8 end
Kops.dtype(::Type{E4M3}) = Kops.Raw.DLDataType(Kops.Raw.kDLFloat8_e4m3fn, 8, 1)

@testset "a type of the user's" begin
    one_and_two = [0x38 0x40]
    row, column = reinterpret(E4M3, one_and_two), reinterpret(E4M3, vec(one_and_two))
    @test Kops.matmul(row, column) == Float32[5]
end

@testset "device pointers" begin
    wrap(x, device; keywords...) =
        unsafe_wrap(DeviceArray, pointer(x), size(x); device, owner=x, keywords...)
    pinned = Device(:cuda_host)
    a, out = noise(4, 4), zeros(4, 4)
    transposed = wrap(a, pinned; strides=(4, 1))
    Kops.matmul!(view(wrap(out, pinned), 2:3, :), view(transposed, 1:2, :), a)
    @test out ≈ [zeros(1, 4); a[:, 1:2]' * a; zeros(1, 4)]
    @test Kops.softmax(reshape(wrap(a, pinned), 2, 8)) ≈ reference_softmax(reshape(a, 2, 8))
    @test startswith(repr("text/plain", transposed), "4×4")

    @refuses InvalidError "cannot be copied" deepcopy(transposed)

    on_gpu = wrap(a, Device(:cuda))
    @refuses InvalidError "the form ending in `!`" Kops.softmax(on_gpu')
    @refuses InvalidError "only strided views" Kops.softmax!(out, view(on_gpu, [1, 2, 4, 3], :))
    @test_throws Kops.Error Kops.softmax!(out, on_gpu)
    @refuses InvalidError "kind: expected one of" Device(:tpu)
end

# Collects garbage while the call's earlier arguments exist only as raw pointers.
struct Collecting <: AbstractVector{Float64} end
Base.size(::Collecting) = (64,)
function Base.getindex(::Collecting, index::Int)
    if index == 1
        GC.gc(false)
        foreach(_ -> fill(NaN, 64), 1:200)  # Overwrites whatever was freed.
    end
    return 0.0
end

@testset "temporary arrays outlive a collection" begin
    ramp = range(0, 1; length=64)
    @test Kops.softmax!(zeros(64), Collecting(); bias=ramp) ≈ reference_softmax(collect(ramp))
end
