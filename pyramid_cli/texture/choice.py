"""Whether `pyramid sample` is faster with a GPU. Loading takes both engines about as long."""

from __future__ import annotations

from .query import Query

# In seconds, of which only the ratios matter. `python -m benchmarks engines` checks the choice.
_GPU_START = 0.55
"""Starting CUDA and CuPy."""
_GRADIENT, _LEVELS, _NEAREST, _LINEAR = 700e-9, 400e-9, 150e-9, 35e-9
"""For one core to answer a point in one volume."""


def gpu_pays(model: Query, points: float, volumes: int, threads: int) -> bool:
    """`model` is the query of some of the points."""
    each = _NEAREST if model.nearest else _LINEAR
    each = _GRADIENT if model.gradient else _LEVELS if model.uses_levels else each
    return points * (volumes if model.chosen is None else 1) * each / threads > _GPU_START
