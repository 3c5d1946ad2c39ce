"""A program for test_jax.py, since JAX fixes its number of devices when it starts."""

from functools import partial

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jax_cases
import kops
from jax_cases import assert_same, assert_same_gradients, draw

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_enable_x64", True)

SPLIT, WHOLE = PartitionSpec("batch"), PartitionSpec()


def fused(x, weight, sinks):
    return kops.attention(kops.matmul(x, weight), x, x, sinks=sinks)


def plain(x, weight, sinks):
    return jax_cases.attention(x @ weight, x, x, sinks=sinks)[0]


x, weight, sinks = draw((4, 5, 2, 8), (8, 8), (2,))
for kind in (AxisType.Auto, AxisType.Explicit):
    mesh = jax.make_mesh((2,), ("batch",), axis_types=(kind,))
    split = jax.device_put(x, NamedSharding(mesh, SPLIT))
    on_shards = partial(jax.shard_map, mesh=mesh, in_specs=(SPLIT, WHOLE, WHOLE), out_specs=SPLIT)
    if kind == AxisType.Auto:
        assert_same(kops.add(split, split), 2 * np.asarray(x))
        assert_same_gradients(fused, plain, split, weight, sinks)
        assert_same_gradients(on_shards(fused), plain, split, weight, sinks)
    else:
        with pytest.raises(kops.UnsupportedError, match=r"^a: .*jax\.shard_map"):
            fused(split, weight, sinks)
        with pytest.raises(kops.UnsupportedError, match=r"^x: .*jax\.shard_map"):
            jax.vmap(kops.softmax)(split)
        with jax.set_mesh(mesh):
            program = jax.jit(on_shards(fused))
            assert "all-gather" not in program.lower(split, weight, sinks).compile().as_text()
            sharded = program(split, weight, sinks)
        assert_same(sharded, plain(x, weight, sinks))

first, second = (jax.device_put(x, device) for device in jax.devices())
assert kops.add(second, x).devices() == second.devices()
with pytest.raises(kops.InvalidError, match=r"^y: .*like x, .*jax\.device_put"):
    kops.add(first, second)
