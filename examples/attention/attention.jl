# Causal attention, in which two query heads share one key head.
#
# The programs beside this one do the same in C, Python and Rust, and all print expected.txt.

using Kops
using Printf

const TOKENS, HEADS, CHANNELS = 4, 2, 4

"Returns `(CHANNELS, heads, TOKENS, 1)` values that are exact in every language."
function sample(heads; step)
    values = Float32[(n * step % 11 - 5) / 4 for n in 0:(CHANNELS * heads * TOKENS - 1)]
    return reshape(values, CHANNELS, heads, TOKENS, 1)
end

q, k, v = sample(HEADS; step=3), sample(1; step=5), sample(1; step=7)
out = Kops.attention(q, k, v; causal=true)
for token in 1:TOKENS, head in 1:HEADS
    values = [@sprintf("%.4f", value) for value in out[:, head, token, 1]]
    println("token $(token - 1), head $(head - 1): ", join(values, ' '))
end
