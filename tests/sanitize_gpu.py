"""Launches every CUDA kernel on small, ragged data, and fails if one was left out.

Run it under NVIDIA's checker: `compute-sanitizer --tool memcheck python tests/sanitize_gpu.py`.
"""

import re
import sys
import tempfile
from pathlib import Path

import cupy
import numpy as np

import pyramid_cli as pyramid
from pyramid_cli.engines.gpu import compiler

RANDOM = np.random.default_rng(0)


def noise(shape, dtype):
    return (RANDOM.random(shape, np.float32) * 250).astype(dtype)


def filters():
    volume, picture = noise((21, 45, 131), "float32"), noise((77, 259, 4), "uint8")
    for place in (np.asarray, cupy.asarray):
        for data, options in (
            (volume, {}),
            (volume, {"filter": "gaussian", "border": "mirror"}),
            (volume.astype("uint16"), {"nodata": 0}),
            (volume.astype("uint32"), {"labels": True}),
            (picture, {"alpha": "weight"}),
        ):
            pyramid.build(place(data), device="gpu", **options)
        for data, size, options in (
            (volume, (9, 17, 50), {"filter": "lanczos3"}),
            (volume, (42, 90, 262), {}),
            (volume, (30, 50, 140), {"precision": "hardware"}),
            (volume.astype("float64"), (9, 17, 50), {"border": 1}),
            (volume.astype("uint8"), (3, 5, 9), {"filter": "median"}),
            (picture, (30, 101), {"srgb": True}),
        ):
            pyramid.resample(place(data), size, device="gpu", **options)


def warps():
    volume, turn = noise((21, 45, 131), "float32"), [[1, 0.3, 0, -5], [-0.3, 1, 0.2, 0], [0, -0.2, 1, 9]]
    for place in (np.asarray, cupy.asarray):
        for transform, options in (
            (np.array(turn), {"filter": "nearest"}),
            (np.array(turn), {"border": "wrap"}),
            (np.array(turn), {"filter": "bspline", "precision": "hardware", "border": 1, "antialias": False}),
            (place(noise((9, 20, 33, 3), "float32") - 99), {"filter": "bspline", "border": "mirror"}),
        ):
            pyramid.resample(place(volume), transform=transform, device="gpu", **options)


def samples():
    with pyramid.Texture(noise((21, 45, 31), "float32"), mipmaps=True, device="gpu") as texture:
        texture.update(np.s_[3:8, 5:9, 1:30], 1)
        texture.sample(RANDOM.uniform(-3, 50, (1001, 3)), lod=1.5, gradient=True)
    with pyramid.Texture(noise((6, 9, 9), "float32"), cube=True, device="gpu") as texture:
        texture.sample(RANDOM.normal(size=(1001, 3)))
    # Points are sorted only where they are many, and the volume exceeds the cache.
    with pyramid.Texture(cupy.ones((331, 333, 335), "float32")) as texture:
        scattered = cupy.asarray(RANDOM.uniform(-3, 340, (3_100_001, 3)), "float32")
        for points in (scattered, cupy.sort(scattered, axis=0)):
            texture.sample(points, precision="hardware")


def codecs():
    with tempfile.TemporaryDirectory() as folder:
        first, second = Path(folder, "first.tif"), Path(folder, "second.tif")
        options = {"format": "slide", "compression": "deflate", "device": "gpu", "gpu_codecs": "all"}
        pyramid.build(noise((2001, 3003), "uint16"), first, **options)
        pyramid.build(first, second, **options)


def main():
    cupy.cuda.set_allocator(None)  # In a pool, a stray access would land in a neighbour and pass.
    filters()
    warps()
    samples()
    codecs()
    sources = "".join(path.read_text(encoding="utf-8") for path in compiler.FOLDER.glob("*/*.cu"))
    kernels = set(re.findall(r"__global__ void (?:__launch_bounds__\(.*?\) )?(\w+)\(", sources))
    kernels.remove("probe")  # It is only ever compiled.
    launched = {re.match(r"(?:\w+::)*(\w+)", expression)[1] for _, expression, _ in compiler._functions}
    print(f"Launched {len(compiler._functions)} instances of {len(launched)} kernels.")
    return f"Not launched: {', '.join(sorted(kernels - launched))}" if kernels - launched else 0


if __name__ == "__main__":
    sys.exit(main())
