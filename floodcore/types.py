"""Type aliases shared by all packages."""

import os
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]

Colour = tuple[int, int, int, int]
