"""
Everything in kops.h, under its C name. A struct's keyword constructor stands for its `KOPS_*_INIT`
macro. Nothing here checks a pointer or keeps its memory alive.
"""
module Raw

using Libdl: dlopen, dlsym
using ..Kops: LibraryError

const SONAME = "libkops.so.1"

# Opened by the first call, so that the package loads and precompiles without the library.
# Threads that race to open it get the same handle.
const HANDLE = Threads.Atomic{UInt}(0)

function library()
    HANDLE[] == 0 && (HANDLE[] = UInt(open_library()))
    return Ptr{Cvoid}(HANDLE[])
end

function open_library(name::String=SONAME)
    failures = String[]
    chosen = get(ENV, "KOPS_LIBRARY", "")
    if !isempty(chosen)
        handle = try_open(chosen, failures)
        handle === nothing || return handle
        throw(LibraryError("KOPS_LIBRARY should name the file $SONAME: $(only(failures))"))
    end
    handle = @something try_open(name, failures) open_by_pkg_config(name, failures) Some(nothing)
    handle === nothing || return handle
    throw(LibraryError("""
        libkops was not found. Install it with `make install PREFIX=...`, then set KOPS_LIBRARY to \
        PREFIX/lib/$SONAME, or add PREFIX/lib to LD_LIBRARY_PATH or PREFIX/lib/pkgconfig to \
        PKG_CONFIG_PATH.
        $(join(failures, '\n'))"""))
end

function try_open(path::String, failures::Vector{String})
    try
        return dlopen(path)
    catch error
        error isa ErrorException || rethrow()
        push!(failures, error.msg)
        return nothing
    end
end

function open_by_pkg_config(name::String, failures::Vector{String})
    Sys.which("pkg-config") === nothing && return nothing
    query = pipeline(ignorestatus(`pkg-config --variable=libdir kops`); stderr=devnull)
    directory = replace(readchomp(query), "\\ " => " ")
    return isempty(directory) ? nothing : try_open(joinpath(directory, name), failures)
end

function address(name::Symbol)
    found = dlsym(library(), name; throw_error=false)
    found === nothing || return found
    throw(LibraryError("the loaded library has no $name: it is not libkops, or is too old"))
end

include("generated.jl")

# What comes from kops.h and dlpack.h is public, and the loader above is not.
for name in names(Raw; all=true)
    startswith(String(name), r"kops_|KOPS_|k?DL") && eval(Expr(:public, name))
end

end
