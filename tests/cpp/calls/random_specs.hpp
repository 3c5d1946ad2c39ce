// A random call of each operation: any shape, type, option and layout that it accepts.
#pragma once

#include "calls/add.hpp"
#include "calls/append.hpp"
#include "calls/attention_backward.hpp"
#include "calls/draw.hpp"
#include "calls/matmul.hpp"
#include "calls/merge.hpp"
#include "calls/softmax.hpp"
#include "calls/sparse_matmul.hpp"
#include "calls/sparse_softmax.hpp"

namespace kops_test {

// random_dense.cpp
AddSpec random_add(Draw& draw);
MatmulSpec random_matmul(Draw& draw);
SoftmaxSpec random_softmax(Draw& draw);
SoftmaxBackwardSpec random_softmax_backward(Draw& draw);

// random_attention.cpp
AttentionSpec random_attention(Draw& draw);
BackwardSpec random_attention_backward(Draw& draw);
AttentionSpec random_sparse_attention(Draw& draw);
BackwardSpec random_sparse_attention_backward(Draw& draw);
MergeSpec random_merge(Draw& draw);
AppendSpec random_append(Draw& draw);

// random_sparse.cpp
SparseMatmulSpec random_sparse_matmul(Draw& draw);
SparseSoftmaxSpec random_sparse_softmax(Draw& draw);
SparseSoftmaxBackwardSpec random_sparse_softmax_backward(Draw& draw);

}  // namespace kops_test
