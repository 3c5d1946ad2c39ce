const DEVICE_KINDS = (
    cpu=Raw.kDLCPU, cuda=Raw.kDLCUDA, cuda_host=Raw.kDLCUDAHost, cuda_managed=Raw.kDLCUDAManaged
)

"""
    Device(kind, id=0)

Where memory lies. `kind` is `:cpu`, `:cuda`, `:cuda_managed`, or `:cuda_host` for pinned memory,
which counts as the CPU. `id` is CUDA's own number of the GPU, from 0.
"""
struct Device
    kind::Symbol
    id::Int32

    function Device(kind::Symbol, id::Integer=0)
        choose(:kind, DEVICE_KINDS, kind)
        0 <= id <= typemax(Int32) || invalid(:id, "a device's number, from 0", id)
        return new(kind, id)
    end
end

Raw.DLDevice(device::Device) = Raw.DLDevice(DEVICE_KINDS[device.kind], device.id)

is_host(device::Device) = device.kind in (:cpu, :cuda_host)

"""
    DeviceArray{T,N}

Describes memory that something else allocated, such as a GPU's. Make one with
[`unsafe_wrap`](@ref). It can be viewed, reshaped, transposed and permuted, but not indexed or
copied.
"""
struct DeviceArray{T,N} <: AbstractArray{T,N}
    pointer::Ptr{T}
    size::Dims{N}
    strides::Dims{N}
    device::Device
    owner::Any
end

"""
    unsafe_wrap(Kops.DeviceArray, pointer::Ptr{T}, size; device, strides, owner=nothing)

Describe the memory at `pointer` on `device`. `strides` count elements, and are column-major by
default. The garbage collector keeps `owner` alive as long as the result.

Nothing checks that the memory exists. A CUDA call returns before its work is done, and the memory
must outlive that work.
"""
function Base.unsafe_wrap(
    ::Type{DeviceArray}, pointer::Ptr{T}, size::NTuple{N,Integer};
    device::Device, strides::NTuple{N,Integer}=column_major_strides(size), owner=nothing,
) where {T,N}
    all(>=(0), size) || invalid(:size, "lengths of 0 or more", size)
    return DeviceArray{T,N}(pointer, size, strides, device, owner)
end

column_major_strides(size::Tuple) = ntuple(axis -> prod(size[1:(axis - 1)]), length(size))

Base.size(x::DeviceArray) = x.size
Base.strides(x::DeviceArray) = x.strides
Base.elsize(::Type{<:DeviceArray{T}}) where {T} = sizeof(T)

function Base.getindex(x::DeviceArray{T,N}, ::Vararg{Int,N}) where {T,N}
    throw(InvalidError("a DeviceArray has no elements to read here; only strided views work"))
end

# The copy would own new memory and point into the old, which the garbage collector may free.
function Base.deepcopy_internal(::DeviceArray, ::IdDict)
    throw(InvalidError("a DeviceArray cannot be copied; copy its owner, and describe that anew"))
end

Base.show(io::IO, x::DeviceArray) = print(io, summary(x), " on ", x.device)
Base.show(io::IO, ::MIME"text/plain", x::DeviceArray) = show(io, x)
