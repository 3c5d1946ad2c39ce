using Kops
using Kops: Device, DeviceArray, Exec, InvalidError, Layout, Report, UnsupportedError
using Random: Xoshiro
using Test

include("reference.jl")

Kops.set_cache_dir(mktempdir())

const TOPICS = ["arrays", "attention", "dense", "sparse", "exec", "library"]

# Pkg.test(test_args=["1/2"]) runs the first of two shares, so that processes can divide the work.
share, shares = parse.(Int, split(get(ARGS, 1, "1/1"), '/'))

@testset "Kops" verbose=true begin
    for topic in TOPICS[share:shares:end]
        @testset "$topic" include("$topic.jl")
    end
end
