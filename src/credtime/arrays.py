"""Names for the array types that recur in signatures."""

from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Scale: TypeAlias = Literal["counts", "linear", "log"]
