# Finds the memory behind an array, through any nesting of Base's wrappers.

"""
    dtype(T) -> Raw.DLDataType or nothing

DLPack's name for the element type `T`. Add a method for an fp8 type of your own:

    Kops.dtype(::Type{E4M3}) = Kops.Raw.DLDataType(Kops.Raw.kDLFloat8_e4m3fn, 8, 1)
"""
dtype(::Type) = nothing
dtype(T::Type{<:Union{Float16,Float32,Float64}}) = scalar_type(Raw.kDLFloat, T)
dtype(T::Type{<:Union{Int8,Int16,Int32,Int64}}) = scalar_type(Raw.kDLInt, T)
dtype(T::Type{<:Union{UInt8,UInt16,UInt32,UInt64}}) = scalar_type(Raw.kDLUInt, T)
dtype(T::Type{Core.BFloat16}) = scalar_type(Raw.kDLBfloat, T)
dtype(T::Type{Bool}) = scalar_type(Raw.kDLBool, T)

# A union such as Union{Float32,Float64} matches the methods above, and has no layout of its own.
scalar_type(code, T::Type) = isbitstype(T) ? Raw.DLDataType(code, 8 * sizeof(T), 1) : nothing

"Where an array's first element lies, and the steps, in elements, to the others."
struct Placement{N}
    pointer::Ptr{Cvoid}
    strides::Dims{N}
    device::Device
end

const HOST = Device(:cpu)

"The array's `Placement`, or `nothing` if it is not strided memory that kops can reach."
placement(::AbstractArray) = nothing
placement(x::DeviceArray) = Placement(Ptr{Cvoid}(x.pointer), x.strides, x.device)

function placement(x::DenseArray)
    address = pointer(x)
    # GPU arrays are dense too. Taking them for unstrided would copy them to the host in silence.
    address isa Ptr || throw(InvalidError(
        "$(typeof(x)) is not host memory; describe it with unsafe_wrap(Kops.DeviceArray, ...)"
    ))
    return Placement(Ptr{Cvoid}(address), strides(x), HOST)
end

"The parent's placement, with `restride(its strides)`, which may be `nothing`."
function restrided(restride, x::AbstractArray)
    outer = @something placement(parent(x)) return nothing
    steps = @something restride(outer.strides) return nothing
    return Placement(outer.pointer, steps, outer.device)
end

function placement(x::Union{Adjoint,Transpose})
    return restrided(steps -> (get(steps, 2, steps[1] * length(x)), steps[1]), x)
end

function placement(x::PermutedDimsArray{T,N,order}) where {T,N,order}
    return restrided(steps -> map(axis -> steps[axis], order), x)
end

function placement(x::Union{Base.ReshapedArray,Base.ReinterpretArray})
    return restrided(x) do _
        try
            strides(x)
        catch error
            error isa ArgumentError || rethrow()  # Base has no other way to say "not strided".
            nothing
        end
    end
end

const StridedIndices = Tuple{Vararg{Union{Integer,AbstractRange{<:Integer}}}}

function placement(x::SubArray{T,N,<:AbstractArray,<:StridedIndices}) where {T,N}
    outer = @something placement(parent(x)) return nothing
    offset, steps = 0, Int[]
    for (index, stride) in zip(parentindices(x), outer.strides)
        offset += (first(index) - 1) * stride
        index isa AbstractRange && push!(steps, step(index) * stride)
    end
    return Placement(outer.pointer + offset * sizeof(T), Dims{N}(steps), outer.device)
end
