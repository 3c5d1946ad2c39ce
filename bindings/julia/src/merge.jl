# Merging partial results of attention.

const Parts = Union{Tuple{Vararg{AbstractArray}},AbstractVector}

function check_parts(outs::Parts, lses::Parts)
    isempty(outs) && invalid(:outs, "at least 1 part", 0)
    length(lses) == length(outs) || invalid(:lses, "$(length(outs)) parts, like outs", length(lses))
    for (name, parts) in pairs((; outs, lses)), part in parts
        part isa AbstractArray || invalid(name, "a list of arrays", "a $(typeof(part)) in it")
    end
    return nothing
end

"""
    merge_attention!(out, outs, lses; lse=nothing, exec)

Combine up to 32 results of attention over disjoint keys into the result over all of them. Write it
to `out`, which may be one of `outs`, and return it; `lse` receives its own, if given. Each part is
`(Dv, H, Sq, B)` or packed. Sinks must have been given to exactly one.
"""
function merge_attention!(
    out::AbstractArray, outs::Parts, lses::Parts; lse=nothing, exec::Exec=Exec()
)
    check_parts(outs, lses)
    call = Call()
    arguments = (
        Ptr{Raw.DLTensor}[input(call, :outs, part) for part in outs],
        Ptr{Raw.DLTensor}[input(call, :lses, part) for part in lses],
        length(outs),
        output(call, :out, out),
        output(call, :lse, lse),
    )
    launch(call, Raw.kops_merge_attention, arguments, exec)
    return out
end

"""
    merge_attention(outs, lses; exec) -> (; out, lse)

[`merge_attention!`](@ref) into two new arrays, like those of the first part.
"""
function merge_attention(outs::Parts, lses::Parts; exec::Exec=Exec())
    check_parts(outs, lses)
    out, lse = allocate(first(outs)), allocate(first(lses))
    merge_attention!(out, outs, lses; lse, exec)
    return (; out, lse)
end
