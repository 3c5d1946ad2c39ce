# Allocates results. Nothing here judges the inputs: for ones that do not fit it makes some array,
# and the library then says what is wrong.

"A new `Array` for a result of `like`."
function allocate(like::AbstractArray, T::Type=eltype(like), dims::Dims=size(like))
    place = placement(like)
    if place !== nothing && !is_host(place.device)
        throw(InvalidError(
            "Kops cannot allocate a result on $(place.device); pass one to the form ending in `!`"
        ))
    end
    return Array{T}(undef, dims)
end

"Unlike `fill!(x, 0)`, it works for `Core.BFloat16` and fp8 types, which have no arithmetic."
function clear!(x::Array{T}) where {T}
    fill!(isbitstype(T) ? reinterpret(UInt8, vec(x)) : x, 0)
    return x
end

function broadcast_size(x::Dims, y::Dims)
    return ntuple(max(length(x), length(y))) do axis
        get(x, axis, 1) == 1 ? get(y, axis, 1) : x[axis]
    end
end

"What follows the two axes of a matrix."
batch_size(x::AbstractArray) = size(x)[3:end]
