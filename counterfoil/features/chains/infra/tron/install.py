"""Installs the extra `tron`, whose dependency coincurve must be built from source."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import requires
from pathlib import Path
from tempfile import TemporaryDirectory

from counterfoil.domain.errors import UnavailableError
from counterfoil.infra.embedded.programs import DOWNLOAD_SCRIPT

_LIBRARY_PACKAGES = ("libsecp256k1=0.7",)
# coincurve 20 uses options that CMake 4 and scikit-build-core 0.10 have removed.
_BUILD_PACKAGES = ("cmake>=3.26,<4", "ninja", "pkg-config")
_BUILD_CONSTRAINT = "scikit-build-core<0.10"


def install_tron() -> None:
    """Build coincurve and install it, with tronpy, into the running virtual environment."""
    if sys.prefix == sys.base_prefix:
        raise UnavailableError("install Counterfoil in a virtual environment, then run this again")
    if not shutil.which("cc"):
        raise UnavailableError("building coincurve needs a C compiler: `cc` is not on PATH")
    # The built module loads libsecp256k1 from here, so it must last as long as the environment.
    library_prefix = Path(sys.prefix, "share", "counterfoil", "libsecp256k1")
    _download_packages(library_prefix, _LIBRARY_PACKAGES)
    with TemporaryDirectory() as build_directory:
        tools_prefix = Path(build_directory, "tools")
        _download_packages(tools_prefix, _BUILD_PACKAGES)
        constraints_path = Path(build_directory, "constraints.txt")
        constraints_path.write_text(_BUILD_CONSTRAINT)
        build_environment = {
            "PATH": f"{tools_prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PKG_CONFIG_PATH": str(library_prefix / "lib" / "pkgconfig"),
            "COINCURVE_IGNORE_SYSTEM_LIB": "OFF",
            "LDFLAGS": f"-Wl,-rpath,{library_prefix / 'lib'}",
        }
        # A cached wheel would have the library path of another environment.
        options = ("--quiet", "--no-cache-dir", f"--build-constraint={constraints_path}")
        arguments = ("-m", "pip", "install", *options, *_list_tron_requirements())
        _run_python("build coincurve", *arguments, environment=build_environment)
    _run_python("import tronpy", "-c", "import tronpy.keys")


def _download_packages(prefix: Path, packages: Sequence[str]) -> None:
    """Replace `prefix` with a conda environment that holds these conda-forge packages."""
    shutil.rmtree(prefix, ignore_errors=True)
    _run_python(f"download {' '.join(packages)}", "-P", DOWNLOAD_SCRIPT, prefix, *packages)


def _list_tron_requirements() -> list[str]:
    """Return the requirements of the extra `tron`, from this package's installed metadata."""
    requirements = (line.partition(";") for line in requires("counterfoil") or ())
    return [specifier for specifier, _, marker in requirements if "tron" in marker]


def _run_python(
    description: str, *arguments: str | Path, environment: Mapping[str, str] = frozendict()
) -> None:
    result = subprocess.run([sys.executable, *arguments], env={**os.environ, **environment})
    if result.returncode:
        raise UnavailableError(f"could not {description}: exit status {result.returncode}")
