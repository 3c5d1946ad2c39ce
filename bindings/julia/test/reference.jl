# The operations in plain Julia and Float64, and what the tests share.

const RNG = Xoshiro(1)

noise(dims::Int...) = randn(RNG, dims)

"Expects `expression` to throw an exception of this type whose message contains `text`."
macro refuses(type, text, expression)
    tests = quote
        local outcome = @test_throws $type $expression
        outcome isa Test.Pass && @test occursin($text, outcome.value.message)
    end
    return esc(tests)
end

function reference_softmax(x; dims=1)
    weights = exp.(x .- max.(maximum(x; dims), -1e300))
    return weights ./ max.(sum(weights; dims), 1e-300)
end

"`adjust(scores, head, batch)` gives a head's `(Sk, Sq)` scores with all their terms."
function reference_attention(q, k, v; scale=size(q, 1)^-0.5, adjust=(s, h, b) -> s, sinks=nothing)
    _, heads, queries, batch = size(q)
    out, lse = zeros(size(v, 1), heads, queries, batch), zeros(queries, heads, batch)
    for b in 1:batch, h in 1:heads
        key_head = cld(h, heads ÷ size(k, 2))
        weights = exp.(adjust(scale * (k[:, key_head, :, b]' * q[:, h, :, b]), h, b))
        total = sum(weights; dims=1) .+ (sinks === nothing ? 0.0 : exp(sinks[h]))
        out[:, h, :, b] = v[:, key_head, :, b] * (weights ./ max.(total, 1e-300))
        lse[:, h, b] = log.(total)
    end
    return (; out, lse)
end

hidden_unless(keep, scores) = ifelse.(keep, scores, -Inf)

"Whether `gradient` predicts how the scalar `loss` changes when `x` moves in a random direction."
function is_gradient(gradient, loss, x)
    direction = 1e-6 * noise(size(x)...)
    change = (loss(x + direction) - loss(x - direction)) / 2
    return size(gradient) == size(x) && isapprox(sum(gradient .* direction), change; rtol=1e-5)
end
