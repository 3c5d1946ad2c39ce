# One call of an operation: turns arguments into pointers, and keeps what they point to alive.
# Each combination of keywords compiles an operation anew, so its parts are kept out of line.

"""
Every pointer that a `Call` hands out leads into an object in `held`, and `launch` preserves the
`Call`. So the operations need no `GC.@preserve` of their own.
"""
struct Call
    held::Vector{Any}
    devices::Vector{Device}
end

Call() = Call(Any[], Device[])

hold(call::Call, object) = (push!(call.held, object); object)

pointer_to(call::Call, value::T) where {T} = Base.unsafe_convert(Ptr{T}, hold(call, Ref(value)))

function element_type(name::Symbol, T::Type)
    found = dtype(T)
    found === nothing || return found
    throw(UnsupportedError("$name: expected floats, integers or bools of one type, got $T"))
end

"Reversing the axes makes column-major memory the row-major kind that the fast kernels want."
function tensor(call::Call, x::AbstractArray, type::Raw.DLDataType, place::Placement)
    hold(call, x)
    push!(call.devices, place.device)
    axes = hold(call, Int64[reverse(size(x))..., reverse(place.strides)...])
    described = Raw.DLTensor(;
        data=place.pointer, device=Raw.DLDevice(place.device), ndim=ndims(x), dtype=type,
        shape=pointer(axes), strides=pointer(axes, ndims(x) + 1),
    )
    return pointer_to(call, described)
end

"An input that is not strided, such as a `BitArray` or a range, is copied."
@noinline function input(call::Call, name::Symbol, x::AbstractArray)
    type = element_type(name, eltype(x))
    place = placement(x)
    place === nothing || return tensor(call, x, type, place)
    copied = copyto!(Array{eltype(x)}(undef, size(x)), x)
    return tensor(call, copied, type, placement(copied))
end

@noinline function output(call::Call, name::Symbol, x::AbstractArray)
    type = element_type(name, eltype(x))
    place = @something placement(x) invalid(name, "a strided array to write to", typeof(x))
    return tensor(call, x, type, place)
end

input(::Call, ::Symbol, ::Nothing) = Ptr{Raw.DLTensor}(C_NULL)
output(::Call, ::Symbol, ::Nothing) = Ptr{Raw.DLTensor}(C_NULL)
input(::Call, name::Symbol, x) = invalid(name, "an array", typeof(x))
output(::Call, name::Symbol, x) = invalid(name, "an array", typeof(x))

optional_f64(::Nothing) = Raw.kops_optional_f64()
optional_f64(value::Real) = Raw.kops_optional_f64(; value, is_set=1)
optional_i64(::Nothing) = Raw.kops_optional_i64()
optional_i64(value::Integer) = Raw.kops_optional_i64(; value, is_set=1)

function without_nul(name::Symbol, text::AbstractString)
    '\0' in text && invalid(name, "a string without NUL", repr(text))
    return String(text)
end

c_string(::Call, ::Symbol, ::Nothing) = Ptr{Cchar}(C_NULL)
function c_string(call::Call, name::Symbol, text::String)
    return Ptr{Cchar}(pointer(hold(call, without_nul(name, text))))
end

"The address and the bytes of a workspace. The library gets a bare pointer, so cannot check this."
function scratch(call::Call, workspace::AbstractArray)
    place = placement(hold(call, workspace))
    is_contiguous = place !== nothing && place.strides == column_major_strides(size(workspace))
    if !is_contiguous || !isbitstype(eltype(workspace))
        invalid(:workspace, "a contiguous array of plain numbers", typeof(workspace))
    end
    for device in call.devices
        can_share(device, place.device) || invalid(:workspace, "memory on $device", place.device)
    end
    return place.pointer, length(workspace) * sizeof(eltype(workspace))
end

scratch(::Call, ::Nothing) = C_NULL, 0

function can_share(first::Device, second::Device)
    is_host(first) == is_host(second) || return false
    return !(first.kind == second.kind == :cuda) || first.id == second.id
end

@noinline function raw_exec(call::Call, exec::Exec, report::Base.RefValue{Raw.kops_report})
    workspace, workspace_size = scratch(call, exec.workspace)::Tuple{Ptr{Cvoid},Int}
    report_pointer = Base.unsafe_convert(Ptr{Raw.kops_report}, hold(call, report))
    return Raw.kops_exec(;
        exec.stream, workspace, workspace_size, flags=flags(exec),
        tune=choose(:tune, TUNE_POLICIES, exec.tune), kernel=c_string(call, :kernel, exec.kernel),
        report=exec.report === nothing ? C_NULL : report_pointer,
    )
end

"Calls `operation(arguments..., exec)` of the raw layer, and throws if it fails."
@noinline function launch(
    call::Call, operation, arguments::Tuple, exec::Exec; reword=with_axes_reversed
)
    report = Ref(Raw.kops_report())
    exec_pointer = pointer_to(call, raw_exec(call, exec, report))
    check(GC.@preserve(call, operation(arguments..., exec_pointer)), reword)
    # Like an error's message, the report's strings belong to this thread.
    exec.report === nothing || (exec.report[] = Report(report[]))
    return nothing
end
