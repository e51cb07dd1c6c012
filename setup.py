"""What pyproject.toml cannot say: the C extensions, and folders that ship inside a package."""

import sys
from pathlib import Path

from setuptools import Extension, find_packages, setup

# Top-level folders of the checkout, and the private packages that hold them in a wheel.
SHIPPED = {"blobtool._firmware": "firmware", "service._migrations": "migrations"}


def matching(*patterns: str) -> list[str]:
    return sorted(path.as_posix() for pattern in patterns for path in Path().glob(pattern))


def extension(name: str, own: str, *firmware: str) -> Extension:
    return Extension(
        name,
        sources=matching(f"{own}/*.c", *firmware),
        depends=matching(f"{own}/*.h", "firmware/**/*.[ch]"),
        include_dirs=["firmware/include", "firmware/src", "firmware/sim"],
        define_macros=[("Py_LIMITED_API", "0x030B0000"), ("BLOB_WITH_ETHOS_U", "1")],
        # Otherwise every call between two files of one extension could be redirected, and is slow.
        extra_compile_args=[] if sys.platform == "win32" else ["-fvisibility=hidden"],
        py_limited_api=True,
    )


setup(
    packages=[*find_packages(include=["blobtool*", "service*", "device_agent*"]), *SHIPPED],
    package_dir=SHIPPED,
    include_package_data=True,
    ext_modules=[
        extension("blobtool.delta._codec", "blobtool/delta/native"),
        extension(
            "device_agent.sim._receiver",
            "device_agent/sim/native",
            "firmware/src/**/*.c",
            "firmware/sim/*.c",
        ),
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
