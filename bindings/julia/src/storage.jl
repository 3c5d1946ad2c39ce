# The sizes of sparse arrays, and conversions between those and dense ones.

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
    dense = clear!(allocate(sparse, eltype(sparse), (matrix_size(layout)..., batch...)))
    foreach_block((block, target) -> copyto!(target, block), sparse, dense, layout)
    return dense
end
