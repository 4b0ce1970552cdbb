"""The array type of annotations. Shapes and units are in names and docstrings."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
