"The supertype of kops's exceptions. Each has a field `message`."
abstract type Error <: Exception end

"The caller's mistake. Outputs are untouched."
struct InvalidError <: Error
    message::String
end

"A sound request that no kernel of this build serves here. Outputs are untouched."
struct UnsupportedError <: Error
    message::String
end

"Host or device memory ran out."
struct NoMemoryError <: Error
    message::String
end

"The CUDA driver, the runtime or cuBLASLt reported a failure."
struct DeviceError <: Error
    message::String
end

"A fault in kops."
struct InternalError <: Error
    message::String
end

"libkops could not be loaded, or is older than this package."
struct LibraryError <: Error
    message::String
end

Base.showerror(io::IO, error::Error) = print(io, typeof(error), ": ", error.message)

invalid(name, expected, got) = throw(InvalidError("$name: expected $expected, got $got"))

"The value that the symbol `given` names among `choices`."
function choose(name::Symbol, choices::NamedTuple, given::Symbol)
    haskey(choices, given) || invalid(name, "one of $(keys(choices))", repr(given))
    return choices[given]
end
