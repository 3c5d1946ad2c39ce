a, b = noise(40, 50), noise(50, 30)

@testset "reports, and forcing a kernel" begin
    out = ones(40, 30)
    planned = Kops.explain(Kops.matmul!, out, a, b)
    @test out == ones(40, 30)
    @test (planned.kernel, planned.origin) == (first(planned.candidates), :default)
    @test !isempty(planned.declined) && !any(isempty, values(planned.declined))

    report, kernel = Ref{Report}(), last(planned.candidates)
    exec = Exec(; kernel, report, deterministic=true, check_indices=true, stream=Ptr{Int}(0))
    @test Kops.matmul(a, b; exec) ≈ a * b
    @test (report[].kernel, report[].origin) == (kernel, :forced)
    @refuses Kops.Error "no_such" Kops.matmul(a, b; exec=Exec(kernel="no_such"))
    @refuses InvalidError "NUL" Kops.matmul(a, b; exec=Exec(kernel=kernel * "\0"))
end

@testset "an origin that only a newer library has" begin
    name = "future"
    raw = Kops.Raw.kops_report(; kernel=pointer(name), origin=99)
    @test GC.@preserve(name, Report(raw)).origin == :unknown
end

@testset "a workspace" begin
    bytes = Kops.explain(Kops.matmul, a, b).workspace_size
    with(workspace) = Kops.matmul(a, b; exec=Exec(; workspace))
    workspace = zeros(UInt8, bytes)
    @test with(workspace) ≈ a * b
    @refuses InvalidError "workspace" with(zeros(UInt8, 1))
    @refuses InvalidError "contiguous" with(view(workspace, bytes:-1:1))
    @refuses InvalidError "plain numbers" with(Vector{Any}(undef, bytes))
    on_gpu = unsafe_wrap(DeviceArray, pointer(workspace), (bytes,); device=Device(:cuda))
    @refuses InvalidError "expected memory on" with(on_gpu)
end

@testset "tuning and its cache" begin
    directory, report = mktempdir(), Ref{Report}()
    Kops.set_cache_dir(directory)
    @test Kops.cache_dir() == directory
    origin(; options...) = (Kops.matmul(a, b; exec=Exec(; report, options...)); report[].origin)
    @test origin(tune=:on) == :tuned
    @test !isempty(readdir(directory))
    @test origin(tune=:cached) == :cached
    @test origin(tune=:off) == :default
    @test origin(tune=:cached, deterministic=true) == :default
    @refuses InvalidError "tune: expected one of" origin(tune=:yes)
    @refuses InvalidError "NUL" Kops.set_cache_dir("a\0b")
    Kops.set_cache_dir(nothing)
    @test Kops.cache_dir() != directory
    Kops.set_cache_dir(directory)
end

@testset "threads" begin
    default = Kops.num_threads()
    Kops.set_num_threads(3)
    @test Kops.num_threads() == 3
    @refuses InvalidError "count" Kops.set_num_threads(-1)
    Kops.set_num_threads(nothing)
    @test Kops.num_threads() == default

    # Each task must get its own result, and its own message.
    function work(length)
        yield()
        failure = try
            Kops.add(ones(length), ones(99))
        catch error
            error
        end
        is_uniform = Kops.softmax(ones(length)) ≈ fill(1 / length, length)
        return is_uniform && occursin("x ($length,)", failure.message)
    end
    @test all(fetch, [Threads.@spawn work(length) for length in 2:20])
end
