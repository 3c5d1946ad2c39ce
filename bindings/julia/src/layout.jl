"""
    Layout(grid, block_size)

Which square blocks of a matrix exist. `grid` holds bools, or 0 and 1. It is `(rows, columns)`,
shared by the heads, or `(rows, columns, H)`; in attention a row is a block of keys, as in a mask.
`block_size` is 16, 32, 64 or 128. A layout is immutable, so tasks and devices may share one.

A sparse array is `(block_size, block_size, blocks, Z)`, for a batch of `Z`. It holds the kept
blocks in the order of `findall(grid)`; a shared layout counts once for each head. The dense arrays
that go with it are `(rows, columns, H, Z)`. Trailing axes of length 1 may be left out of either.

`size(layout)` is the size of the grid, and `Array(layout)` is a copy of it.
"""
mutable struct Layout
    handle::Ptr{Raw.kops_layout}
    const info::Raw.kops_layout_info
    const grid::BitArray

    function Layout(grid::AbstractArray, block_size::Integer)
        call, handle, info = Call(), Ref{Ptr{Raw.kops_layout}}(), Ref(Raw.kops_layout_info())
        described = input(call, :grid, grid)
        status = GC.@preserve call Raw.kops_layout_create(described, block_size, handle)
        check(status, with_operands_swapped)
        try
            check(Raw.kops_layout_describe(handle[], info))
            return finalizer(destroy, new(handle[], info[], BitArray(grid)))
        catch
            Raw.kops_layout_destroy(handle[])
            rethrow()
        end
    end
end

# Julia runs every finalizer at exit, even that of a layout which another thread is still using.
const IS_EXITING = Threads.Atomic{Bool}(false)
__init__() = atexit(() -> IS_EXITING[] = true)

function destroy(layout::Layout)
    IS_EXITING[] && return nothing
    Raw.kops_layout_destroy(layout.handle)
    layout.handle = C_NULL
    return nothing
end

function handle(call::Call, layout::Layout)
    # To attention, NULL would mean no layout at all.
    layout.handle == C_NULL && invalid(:layout, "a live layout", "a finalized or deserialized one")
    return hold(call, layout).handle
end

handle(::Call, ::Nothing) = Ptr{Raw.kops_layout}(C_NULL)

# A copy of the handle would dangle once the original was collected.
Base.deepcopy_internal(layout::Layout, ::IdDict) = layout

Base.size(layout::Layout) = size(layout.grid)
Base.size(layout::Layout, axis::Integer) = size(layout.grid, axis)
Base.Array(layout::Layout) = Array(layout.grid)
Base.broadcastable(layout::Layout) = Ref(layout)

"The side of a layout's blocks."
block_size(layout::Layout) = Int(layout.info.block_size)

"The kept blocks of a layout's grid."
block_count(layout::Layout) = Int(layout.info.blocks)

is_shared(layout::Layout) = layout.info.shared != 0

function Base.show(io::IO, layout::Layout)
    print(io, "Kops.Layout(", join(size(layout), '×'), " blocks of ", block_size(layout))
    return print(io, ", ", block_count(layout), " kept)")
end

"""
    prepare(layout, device::Device) -> layout

Copy the layout's plan to a device now. Otherwise the first call there does, and waits for the copy.
"""
function prepare(layout::Layout, device::Device)
    call = Call()
    plan = handle(call, layout)
    check(GC.@preserve call Raw.kops_layout_prepare(plan, Ref(Raw.DLDevice(device))))
    return layout
end
