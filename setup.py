"""Builds the compiled modules. Everything else about the package is in pyproject.toml."""

import os
import platform
import shutil
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import ClassVar

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Fused multiply-adds are written out where they are wanted, so that vector loops and their tails agree.
UNIX_FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
UNIX_FLAGS += ["-fno-wrapv", "-fvisibility=hidden", "-Wall", "-Wno-psabi"]
MSVC_FLAGS = ["/std:c++17", "/O2", "/fp:precise"]

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi2"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vbmi"]
X86_SETS = {"avx2": AVX2, "avx512": [*AVX512, "-mprefer-vector-width=512"]}

SHARED_HEADERS = [*Path("kernels").glob("*.h"), *Path("kernels/warp").glob("*.h")]


def extension(name: str, folder: str) -> Extension:
    return Extension(
        name,
        sources=sorted(path.as_posix() for path in Path(folder).rglob("*.cpp")),
        depends=sorted(path.as_posix() for path in (*Path(folder).rglob("*.h"), *SHARED_HEADERS)),
        language="c++",
        py_limited_api=True,
    )


class BuildKernels(build_ext):
    """Compiles in parallel, and the engine's operations once for each instruction set."""

    user_options: ClassVar = [*build_ext.user_options, ("only=", None, "build just the module named so")]

    def initialize_options(self) -> None:
        super().initialize_options()
        self.only = ""

    def run(self) -> None:
        self.extensions = [each for each in self.extensions if self.only in each.name]
        super().run()

    def build_extension(self, ext: Extension) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        target = sysconfig.get_platform() + os.environ.get("ARCHFLAGS", "")
        x86 = not msvc and platform.machine() == "x86_64" and "x86_64" in target and "arm64" not in target
        common = [*(MSVC_FLAGS if msvc else UNIX_FLAGS), "-DPy_LIMITED_API=0x030B0000"]
        common += ["-DPYRAMID_X86=1"] * x86
        extra = os.environ.get("PYRAMID_CXXFLAGS", "").split()

        vector_sources = [source for source in ext.sources if "/simd/" in source and not msvc]
        common += ["-DPYRAMID_VECTORS=1"] * bool(vector_sources)

        # The linker keeps the first copy of an inline function, so code for every processor comes first.
        jobs = [(source, "", []) for source in ext.sources if "/simd/" not in source]
        for name, flags in {"portable": [], **(X86_SETS if x86 else {})}.items():
            jobs += [(source, name, [*flags, f"-DPYRAMID_SET_NAME={name}"]) for source in vector_sources]
        newest_header = max(map(os.path.getmtime, [__file__, *ext.depends]))

        def compile_one(source: str, folder: str, flags: list[str]) -> str:
            place = os.path.join(self.build_temp, folder)
            (made,) = self.compiler.object_filenames([source], output_dir=place)
            changed = max(newest_header, os.path.getmtime(source))
            if self.force or not os.path.exists(made) or os.path.getmtime(made) <= changed:
                level = ["-O2"] * (not msvc and "/scalar_" in source)
                self.compiler.compile(
                    [source], place, None, ["kernels"], extra_postargs=common + level + flags + extra
                )
            return made

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_one, *zip(*jobs, strict=True)))
        self.compiler.link_shared_object(
            objects,
            self.get_ext_fullpath(ext.name),
            libraries=self.get_libraries(ext),
            export_symbols=self.get_export_symbols(ext),
            extra_postargs=extra,
            target_lang="c++",
        )

    def copy_file(self, infile: str, outfile: str, *args: object, **keywords: object) -> tuple[str, bool]:
        """Replace a module in one step, since running processes may have the old one mapped."""
        os.replace(shutil.copy(infile, f"{outfile}.new"), outfile)
        return outfile, True


MODULES = (
    extension("pyramid_cli.engines.cpu._kernels", "kernels/cpu"),
    extension("pyramid_cli.texture._sampling", "kernels/sampling"),
    extension("pyramid_cli.codecs._chunks", "kernels/codecs"),
    extension("pyramid_cli.storage._runs", "kernels/storage"),
    extension("pyramid_cli.storage._crc", "kernels/checksum"),
)

setup(
    ext_modules=[each for each in MODULES if each.sources],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
