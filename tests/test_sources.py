"""`blobtool sources`: what it writes builds, in both layouts."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from blobtool.errors import BlobtoolError
from blobtool.release import PrivateKey
from blobtool.sources import receiver_files, write_folder
from tests.release.c_release import need_crypto
from tests.support import C_FLAGS, need_program, run

# C and C++ at once. It prints the id of each trusted key, as the receiver computes it.
PROGRAM = """
#include <stdio.h>
#include <blob_bearssl.h>
#include <blob_keys.h>
#include <blob_link.h>
#include <blob_psa.h>
#include <blob_view.h>

int main(void) {
    static blob_psa psa;
    static blob_bearssl bearssl;
    static blob_receiver receiver;
    static blob_config config;
    static blob_link_config link_config;
    static blob_link link;
    const uint8_t *keys[BLOB_KEYS] = BLOB_TRUSTED_KEYS;
    uint8_t id[BLOB_HASH_SIZE];
    blob_view view;
    int key, i;
    blob_bearssl_init(&bearssl);
    if (blob_psa_init(&psa) || blob_init(&receiver, &config) != BLOB_E_CONFIG) return 1;
    if (!blob_link_init(&link, &link_config) || !blob_view_open(&view, "", 0)) return 2;
    for (key = 0; key < BLOB_KEYS; key++) {
        if (blob_key_id(key ? &psa.crypto : &bearssl.crypto, keys[key], id)) return 3;
        for (i = 0; i < BLOB_KEY_ID_SIZE; i++) printf("%02x", id[i]);
        puts("");
    }
    return 0;
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(firmware C)
add_subdirectory("the receiver")
add_executable(firmware main.c)
target_link_libraries(firmware PRIVATE blob_receiver bearssl mbedcrypto)
"""


@pytest.fixture
def keys():
    return [PrivateKey.generate().public for _ in range(2)]


@pytest.fixture
def libraries():
    return need_crypto("bearssl") + need_crypto("psa")


def output_of(*command, cwd):
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_command_writes_a_cmake_library(tmp_path, keys, libraries):
    for name, key in zip("ab", keys, strict=True):
        (tmp_path / name).write_bytes(key.to_pem())
    options = "-o", "the receiver", "--trust", "a", "--trust", "b", "--json"
    report = json.loads(run("blobtool", "sources", *options, cwd=tmp_path).stdout)
    (tmp_path / "main.c").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    cmake = need_program("cmake")
    output_of(cmake, "-B", "build", f"-DCMAKE_C_FLAGS={' '.join(C_FLAGS)} -pedantic", cwd=tmp_path)
    output_of(cmake, "--build", "build", cwd=tmp_path)
    printed = output_of(tmp_path / "build/firmware", cwd=tmp_path).split()
    assert printed == report["key_ids"] == [key.id for key in keys]


def test_the_arduino_library_builds_by_arduino_s_rules(tmp_path, keys, libraries):
    """All of src/ is compiled, only src/ is searched for headers, and a sketch is C++."""
    write_folder(tmp_path, receiver_files(keys, sdk="arduino"))
    assert "name=BlobReceiver" in (tmp_path / "library.properties").read_text()
    (tmp_path / "sketch.cpp").write_text(PROGRAM)
    common = "-DARDUINO=10800", "-Isrc", "-Wall", "-Wextra", "-Werror"
    sources = sorted(tmp_path.glob("src/**/*.c"))
    output_of("cc", "-std=gnu11", *common, "-r", *sources, "-o", "library.o", cwd=tmp_path)
    inputs = "sketch.cpp", "library.o", *libraries
    output_of(need_program("c++"), "-std=gnu++11", *common, *inputs, "-o", "sketch", cwd=tmp_path)
    assert output_of(tmp_path / "sketch", cwd=tmp_path).split() == [key.id for key in keys]


def test_a_file_that_differs_is_replaced_only_by_force(tmp_path):
    files = receiver_files([])
    (tmp_path / "CMakeLists.txt").write_text("the user's own")
    with pytest.raises(BlobtoolError, match=r"CMakeLists\.txt exists and differs"):
        write_folder(tmp_path, files)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the user's own"]
    write_folder(tmp_path, files, force=True)
    write_folder(tmp_path, files)
    assert (tmp_path / "CMakeLists.txt").read_bytes() == files["CMakeLists.txt"]


def test_refusals(tmp_path, keys):
    with pytest.raises(BlobtoolError, match="at most 2 keys"):
        receiver_files([*keys, PrivateKey.generate().public])
    (tmp_path / "file").touch()
    with pytest.raises(BlobtoolError, match="cannot write to"):
        write_folder(tmp_path / "file", receiver_files([]))


@pytest.mark.parametrize(
    ("sdk", "names"),
    [
        ("zephyr", "zephyr/module.yml zephyr/Kconfig zephyr/CMakeLists.txt include/blob_ota.h"),
        ("esp-idf", "idf_component.yml Kconfig CMakeLists.txt include/blob_esp_flash.h"),
        ("pico", "CMakeLists.txt include/blob_pico_flash.h"),
        ("stm32-hal", "CMakeLists.txt include/blob_stm32_flash.h"),
    ],
)
def test_each_sdk_gets_its_own_files_and_all_that_they_include(sdk, names):
    files = receiver_files([], sdk=sdk)
    assert {*names.split(), "include/blob_fleet.h", "include/blob_tflite_micro.h"} <= set(files)
    assert (b"idf_component_register" in files.get("CMakeLists.txt", b"")) == (sdk == "esp-idf")
    included = set(re.findall(r'#include "(blob_\w+\.h)"', b"".join(files.values()).decode()))
    assert included - {Path(name).name for name in files} <= {
        "blob_keys.h",
        "blob_decryption_key.h",
    }


def test_a_decryption_key_is_written_for_its_owner_alone(tmp_path):
    write_folder(tmp_path, receiver_files([], secret=bytes(range(32))))
    header = tmp_path / "include/blob_decryption_key.h"
    assert bytes.fromhex("".join(re.findall(r"0x(..)", header.read_text()))) == bytes(range(32))
    assert sys.platform == "win32" or header.stat().st_mode & 0o077 == 0
    output_of(need_program("cc"), *C_FLAGS, "-Wno-unused", "-fsyntax-only", header, cwd=tmp_path)


ARM_PROJECT = """
cmake_minimum_required(VERSION 3.13)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(firmware C)
add_subdirectory(receiver)
add_library(cpu INTERFACE)
target_compile_options(cpu INTERFACE ${CPU})
add_library(firmware STATIC receiver/src/receiver/update.c)
target_link_libraries(firmware PRIVATE cpu blob_receiver)
"""


def test_the_cmake_library_takes_its_parents_cpu_flags_or_stops(tmp_path, monkeypatch):
    need_program("arm-none-eabi-gcc")
    monkeypatch.delenv("CFLAGS", raising=False)
    write_folder(tmp_path / "receiver", receiver_files([]))
    (tmp_path / "CMakeLists.txt").write_text(ARM_PROJECT)

    def compile_with(cpu):
        cmake = need_program("cmake")
        output_of(cmake, "-G", "Unix Makefiles", "-B", "build", f"-DCPU={cpu}", cwd=tmp_path)
        command = cmake, "--build", "build/receiver", "--target", "cpu_check.obj"
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "did not get your CPU's flags" in compile_with("-Os").stderr
    assert compile_with("-mcpu=cortex-m33;-mthumb;-Os").returncode == 0
    (built,) = tmp_path.rglob("cpu_check.c.obj")
    assert "v8-M.mainline" in output_of("arm-none-eabi-readelf", "-A", built, cwd=tmp_path)
