# The library, and its settings for the whole process.

"The version of the loaded library."
version() = VersionNumber(unsafe_string(Raw.kops_version()))

"The file that the library was loaded from."
library_path() = Libdl.dlpath(Raw.library())

"How many threads a CPU call may use now. They are kops's own, whatever `julia --threads` says."
function num_threads()
    count = Ref{Int64}()
    check(Raw.kops_num_threads(count))
    return Int(count[])
end

"""
    set_num_threads(count)

Let each CPU call use up to `count` threads. `nothing` restores the default: `KOPS_NUM_THREADS`,
else the processors that this process may use.
"""
set_num_threads(count::Integer) = check(Raw.kops_set_num_threads(count))
set_num_threads(::Nothing) = set_num_threads(0)

"""
    set_cache_dir(path)

Keep tuning results in `path` from now on. `nothing` restores the default: `KOPS_CACHE_DIR`, else
`kops` in the user's cache directory.
"""
set_cache_dir(path::AbstractString) = check(Raw.kops_set_cache_dir(without_nul(:path, path)))
set_cache_dir(::Nothing) = check(Raw.kops_set_cache_dir(C_NULL))

"Where tuning results are kept, which need not exist yet; `nothing` if there is no such place."
function cache_dir()
    path = Ref{Ptr{Cchar}}()
    check(Raw.kops_cache_dir(path))
    directory = unsafe_string(path[])
    return isempty(directory) ? nothing : directory
end

"What [`describe_system`](@ref) found: `text` for people, `json` for programs, and `failures`."
struct SystemInfo
    text::String
    json::String
    failures::Int
end

Base.show(io::IO, ::MIME"text/plain", info::SystemInfo) = print(io, chomp(info.text))

"""
    describe_system(; self_test=false) -> SystemInfo

The devices, the driver, the cache, and which kernel serves each operation in each type, as
`kops info` prints them. `self_test` also runs each one and checks its result. `failures` counts
those that should have worked and did not. It starts CUDA on every visible GPU.
"""
function describe_system(; self_test::Bool=false)
    info = Ref(Raw.kops_system_info())
    check(Raw.kops_system_describe(self_test ? Raw.KOPS_SELF_TEST : 0, info))
    return SystemInfo(unsafe_string(info[].text), unsafe_string(info[].json), info[].failures)
end
