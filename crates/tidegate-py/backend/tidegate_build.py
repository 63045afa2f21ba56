"""The package's build backend: maturin's, with the native `tidegate` command added to each wheel.

maturin builds either a module or a program. An entry point would start an interpreter for every command.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import build_sdist, prepare_metadata_for_build_editable, prepare_metadata_for_build_wheel

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

Settings = Mapping[str, Any] | None


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    name = maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
    return add(build_command(config_settings), Path(wheel_directory, name))


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    name = maturin.build_editable(wheel_directory, config_settings, metadata_directory)
    return add(build_command(config_settings), Path(wheel_directory, name))


def build_command(config_settings: Settings) -> Path:
    """Builds the binary with the profile and the target that maturin was given.

    The module is selected too, but not built again, so that cargo reuses all that it compiled for maturin.
    """
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--profile", default="release")
    parser.add_argument("--target")
    chosen, _ = parser.parse_known_args(maturin.get_maturin_pep517_args(config_settings))
    cargo = [
        "cargo",
        "build",
        "--locked",
        "--package=tidegate-cli",
        "--package=tidegate-py",
        "--features=tidegate-py/wheel",
        "--bin=tidegate",
        "--message-format=json-render-diagnostics",
    ]
    cargo += [f"--{flag}={value}" for flag, value in vars(chosen).items() if value]
    messages = map(json.loads, subprocess.run(cargo, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def add(command: Path, wheel: Path) -> str:
    """Puts `command` among the wheel's scripts, and returns the wheel's name."""
    tool = [sys.executable, "-m", "wheel"]
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([*tool, "unpack", "--dest", scratch, wheel], check=True)
        (tree,) = Path(scratch).iterdir()
        scripts = tree / f"{tree.name}.data" / "scripts"
        scripts.mkdir(parents=True)
        shutil.copy(command, scripts)
        wheel.unlink()
        subprocess.run([*tool, "pack", "--dest-dir", scratch, tree], check=True)
        (packed,) = Path(scratch).glob("*.whl")
        shutil.move(packed, wheel.parent / packed.name)
    return packed.name
