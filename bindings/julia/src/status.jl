# From a failed status to an exception whose message is in Julia's terms.

const ERRORS = Dict{Raw.kops_status,DataType}(
    Raw.KOPS_ERR_INVALID => InvalidError,
    Raw.KOPS_ERR_UNSUPPORTED => UnsupportedError,
    Raw.KOPS_ERR_NO_MEMORY => NoMemoryError,
    Raw.KOPS_ERR_DEVICE => DeviceError,
)

"""
Throws unless `status` is success. The message belongs to the thread, and a task may change threads
when it yields, so nothing that yields may come between a call and its check.
"""
function check(status::Raw.kops_status, reword=identity)
    status == Raw.KOPS_OK && return nothing
    message = replace(unsafe_string(Raw.kops_last_error()), r"^kops_\w+: " => "")
    throw(get(ERRORS, status, InternalError)(reword(message)))
end

reversed_items(list::AbstractString) = reverse(split(list[2:(end - 1)], ", "; keepempty=false))

function as_size(shape::AbstractString)
    items = reversed_items(shape)
    return string("(", join(items, ", "), length(items) == 1 ? ",)" : ")")
end

as_index(index::AbstractString) = string(parse.(Int, reversed_items(index)) .+ 1)

"Turns the library's shape `[2, 3]` into `(3, 2)`, and its element `x[0, 4]` into `x[5, 1]`."
function with_axes_reversed(message::String)
    return replace(
        message,
        r"(?<=\w)\[\d+(, \d+)*\]" => as_index,
        r"(?<![\w\]])\[[^\[\]()]*\]" => as_size,
        "last axis" => "first axis",
    )
end

"The library sees the product `a * b` as its transpose, so its `a` is our `b`."
function with_operands_swapped(message::String)
    swapped = replace(
        message,
        "a @ b" => "a * b",
        r"(\b|(?<=scale_))a(?=[:,.]| \[|$)" => "b",
        r"(\b|(?<=scale_))b(?=[:,.]| \[|$)" => "a",
        r"\brows\b" => "columns",
        r"\bcolumns\b" => "rows",
    )
    return with_axes_reversed(swapped)
end
