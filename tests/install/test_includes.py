"""The build holds each target to the headers that it declares."""
import subprocess

import pytest

from support.basics import ROOT

PROJECT = f"""
cmake_minimum_required(VERSION 3.25)
project(layers CXX)
add_library(nimbus_warnings INTERFACE)
include({ROOT}/cmake/targets.cmake)
nimbus_library(low SOURCES low.h)
nimbus_library(middle SOURCES middle.h USES low)
nimbus_library(beside SOURCES beside.h)
nimbus_library(high SOURCES high.cc USES middle)
"""


@pytest.mark.parametrize("header,builds", [("low.h", True), ("beside.h", False)])
def test_an_include_that_is_not_declared_fails_the_build(tmp_path, header, builds):
    for name in ["low.h", "middle.h", "beside.h", "high.h"]:
        (tmp_path / name).touch()
    (tmp_path / "high.cc").write_text(f'#include "{header}"\n')
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "cmake").symlink_to(ROOT / "cmake")
    subprocess.run(["cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build"], check=True)
    result = subprocess.run(["cmake", "--build", tmp_path / "build", "--target", "high"],
                            capture_output=True, text=True)
    assert (result.returncode == 0) == builds, result.stdout
    assert ("high.cc includes beside.h" in result.stdout) != builds
