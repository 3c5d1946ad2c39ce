"""What differs between array libraries: allocation, streams and the export of a tensor.

A framework's module is imported only once one of its arrays has arrived.
"""

from kops._frameworks.base import Array, DType, Framework, Shape, framework_of, register

__all__ = ["Array", "DType", "Framework", "Shape", "framework_of", "register"]
