using Kops
using Kops: Device, DeviceArray, Exec, InvalidError, Layout, Report, UnsupportedError
using Random: Xoshiro
using Test

include("reference.jl")

Kops.set_cache_dir(mktempdir())

@testset "Kops" verbose=true begin
    for topic in ("arrays", "dense", "attention", "sparse", "exec", "library")
        @testset "$topic" include("$topic.jl")
    end
end
