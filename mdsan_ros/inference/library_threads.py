"""Thread limits for numerical libraries, whose pools would compete with inference for cores."""

import os


def limit_library_threads() -> None:
    """Default OpenBLAS and OpenCV to one thread. Call it before importing NumPy or OpenCV."""
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
