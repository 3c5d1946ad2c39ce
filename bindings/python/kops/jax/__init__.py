"""What kops adds for JAX.

The functions of kops and kops.sparse need no import of this package: given JAX arrays, they work
under jit, grad, vmap and the other transformations.
"""

from kops.jax._cache import append_kv
from kops.jax._nn import dot_product_attention

__all__ = ["append_kv", "dot_product_attention"]
