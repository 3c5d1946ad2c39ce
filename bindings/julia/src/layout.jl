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

function destroy(layout::Layout)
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

"The rows and columns of the matrix that the layout describes."
matrix_size(layout::Layout) = (size(layout, 1), size(layout, 2)) .* block_size(layout)

"The size of the sparse array that goes with dense ones that end in `(H, Z)`, `(H,)` or nothing."
function sparse_size(layout::Layout, batch::Dims)
    repeats = is_shared(layout) ? get(batch, 1, 1) : 1
    return (block_size(layout), block_size(layout), repeats * block_count(layout), batch[2:end]...)
end

"The `(H, Z)` that a sparse array stands for, less the axes that nothing speaks of."
function batch_size(sparse::AbstractArray, layout::Layout)
    batch = size(sparse)[4:end]
    is_shared(layout) || return (size(layout, 3), batch...)
    heads = block_count(layout) == 0 ? 1 : size(sparse, 3) ÷ block_count(layout)
    return heads == 1 && isempty(batch) ? () : (heads, batch...)
end

"Calls `visit(block of sparse, block of dense)` for each kept block, over the whole batch."
function foreach_block(visit, sparse::AbstractArray, dense::AbstractArray, layout::Layout)
    heads = is_shared(layout) ? size(dense, 3) : size(layout, 3)
    if (size(dense, 1), size(dense, 2), size(dense, 3)) != (matrix_size(layout)..., heads)
        invalid(:dense, "the size $((matrix_size(layout)..., heads)) for $layout", size(dense))
    end
    span(index) = (index - 1) * block_size(layout) .+ (1:block_size(layout))
    count = 0
    for head in 1:heads, cell in findall(view(layout.grid, :, :, is_shared(layout) ? 1 : head))
        count += 1
        visit(view(sparse, :, :, count, :), view(dense, span(cell[1]), span(cell[2]), head, :))
    end
    return nothing
end

"The sparse array of the blocks of `dense` that `layout` keeps. For arrays on the host."
function from_dense(dense::AbstractArray, layout::Layout)
    2 <= ndims(dense) <= 4 || invalid(:dense, "(rows, columns, H, Z)", size(dense))
    sparse = allocate(dense, eltype(dense), sparse_size(layout, batch_size(dense)))
    foreach_block(copyto!, sparse, dense, layout)
    return sparse
end

"The dense array that `sparse` stands for, with zeros for absent blocks. For arrays on the host."
function to_dense(sparse::AbstractArray, layout::Layout)
    batch = batch_size(sparse, layout)
    expected = sparse_size(layout, batch)
    if ndims(sparse) > 4 || any(axis -> size(sparse, axis) != expected[axis], 1:3)
        invalid(:sparse, "the size $expected for $layout", size(sparse))
    end
    dense = fill!(allocate(sparse, eltype(sparse), (matrix_size(layout)..., batch...)), 0)
    foreach_block((block, target) -> copyto!(target, block), sparse, dense, layout)
    return dense
end
