"""Our GPU code, as far as it can be tested without a GPU; and, where there is one, on that."""

import ctypes
import json
import os
import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

from remediator.checks import load
from remediator.checks.gpu import driver, kernels, measure
from remediator.checks.gpu.driver import Attribute, CudaError, Device
from tests.probes import reference
from tests.probes.fake_cuda import BYTES_PER_SECOND, FakeCuda

EVERY_KERNEL = (kernels.WRITE_MEMORY, kernels.MEMORY, *kernels.ARITHMETIC)
TINY = measure.Effort(seconds=0, memory=6000, rounds=2, blocks_per_multiprocessor=1)


@pytest.fixture(scope="module")
def cuda_h():
    text = distribution("nvidia-cuda-runtime-cu12").locate_file("nvidia/cuda_runtime/include/cuda.h").read_text()
    return re.sub(r"(?s)/\*.*?\*/", "", text)


@pytest.mark.parametrize("unit", kernels.ANSWERS)
def test_the_known_answers_are_those_of_the_cpu(unit):
    assert kernels.ANSWERS[unit] == measure.digest(reference.block(unit, kernels.ROUNDS))


def test_the_tensor_cores_get_a_wide_range_and_never_round():
    numbers = set(memoryview(kernels.tiles("b")).cast("b"))
    assert (min(numbers), max(numbers), len(numbers) > 200) == (-127, 127, True)
    assert len({kernels.tiles("b")[256 * tile :][:256] for tile in range(kernels.TILES)}) == kernels.TILES
    assert kernels.CHAIN * 16 * 127**2 < 2**21


@pytest.mark.parametrize("capability", [60, 70, 75, 80, 89, 90, 100, 120])
def test_nvidia_assembles_every_kernel(capability, tmp_path):
    ptxas = distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas")
    for kernel in EVERY_KERNEL:
        if kernel.capability <= capability:
            (source := tmp_path / "kernel.ptx").write_text(kernel.ptx(capability))
            command = [ptxas, f"-arch=sm_{capability}", "-v", source, "-o", tmp_path / "kernel.cubin"]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
            assert (run.returncode, " 0 bytes spill stores" in run.stderr) == (0, True), f"{kernel.unit}: {run.stderr}"


def test_our_calls_match_cuda_h(cuda_h):
    handles = dict.fromkeys(("CUcontext", "CUmodule", "CUfunction", "CUstream", "CUevent", "void*"), ctypes.c_void_p)
    types = handles | dict.fromkeys(("int", "CUdevice", "CUresult", "CUdevice_attribute"), ctypes.c_int)
    types |= {"unsignedint": ctypes.c_uint, "size_t": ctypes.c_size_t, "CUdeviceptr": ctypes.c_ulonglong}
    types |= {"char*": ctypes.c_char_p, "float": ctypes.c_float}

    def ctype(name):
        return types.get(name) or ctypes.POINTER(ctype(name.removesuffix("*")))

    assert re.search(r"typedef unsigned long long CUdeviceptr_v2;", cuda_h)
    for symbol, signature in driver.SIGNATURES.items():
        name = symbol.removesuffix("_v2")
        # A bare name that the header maps to a newer symbol is the old call, with 32-bit sizes.
        renamed = re.search(rf"#define {name} +(__CUDA_API_PT\w+\()?{name}_v2\b", cuda_h)
        assert bool(renamed) == symbol.endswith("_v2"), symbol
        parameters = re.search(rf"CUresult CUDAAPI {name}\((.*?)\);", cuda_h, re.DOTALL)[1]
        declared = [re.sub(r"\w+\s*$|const|\s", "", each) for each in parameters.split(",") if each != "void"]
        assert tuple(map(ctype, declared)) == signature, symbol


def test_our_numbers_match_cuda_h(cuda_h):
    numbers = {name: int(value) for name, value in re.findall(r"(\w+) += (\d+),", cuda_h)}
    assert all(numbers[f"CU_DEVICE_ATTRIBUTE_{each.name}"] == each for each in Attribute)
    errors = {number: name.removeprefix("CUDA_ERROR_") for name, number in numbers.items() if "CUDA_ERROR_" in name}
    assert [errors[code] for code in load.UNCORRECTABLE] == ["ECC_UNCORRECTABLE", "NVLINK_UNCORRECTABLE"]
    assert all(re.search("ILLEGAL|STACK|ADDRESS|_PC|LAUNCH_FAILED", errors[code]) for code in load.KERNEL_CRASHES)


def test_the_kernels_compute_what_the_cpu_does():
    cuda = FakeCuda(memory=2**16)
    found = measure.known_answer(Device(cuda), TINY)
    wanted = {unit: {measure.digest(reference.block(unit, TINY.rounds)): 2} for unit in kernels.ANSWERS}
    assert found["units"] == wanted | {"memory": {kernels.ANSWERS["memory"]: 4}}


def test_one_stuck_bit_shows_in_one_block_for_one_pattern(monkeypatch):
    monkeypatch.setattr(kernels, "ARITHMETIC", ())
    cuda = FakeCuda()
    cuda.attributes[Attribute.MULTIPROCESSOR_COUNT], cuda.stuck_bit = 2, (2, 5999)  # in the last byte
    tally = measure.known_answer(Device(cuda), TINY)["units"]["memory"]
    assert (tally.pop(kernels.ANSWERS["memory"]), list(tally.values())) == (6, [2])


def test_a_gpu_without_tensor_cores_is_not_asked_for_them():
    found = measure.known_answer(Device(FakeCuda(capability=60)), measure.Effort(0, 64, 1, 1))
    assert list(found["units"]) == ["memory", "integer", "fp32", "fp64"]


def test_bandwidth_counts_bytes_read_and_written():
    assert measure.bandwidth(Device(FakeCuda()), measure.THOROUGH) == {
        "bandwidth": 2 * BYTES_PER_SECOND / 1e9,
        "bytes": 4096,
    }


def test_an_error_of_the_driver_is_named():
    cuda = FakeCuda()
    cuda.errors["cuCtxSynchronize"] = 214
    with pytest.raises(CudaError, match="cuCtxSynchronize gave CUDA_ERROR_OF_A_TEST") as raised:
        measure.known_answer(Device(cuda), TINY)
    assert raised.value.code == 214


def run_on(device, check):
    command = [sys.executable, "-m", "remediator.checks.gpu", check, "quick", device]
    return json.loads(subprocess.run(command, capture_output=True, check=True, cwd=Path(__file__).parents[2]).stdout)


def test_without_a_gpu_the_program_says_why():
    assert re.match("libcuda.so.1 is not in|cuInit gave", run_on("", "known-answer")["error"])


@pytest.mark.skipif(not os.access("/dev/nvidiactl", os.W_OK), reason="needs a GPU")
def test_a_real_gpu_gives_the_known_answers():
    found = run_on("0", "known-answer")
    assert {"memory", "integer", "fp32", "fp64"} <= found.get("units", {}).keys(), found
    assert {unit: list(tally) for unit, tally in found["units"].items()} == {
        unit: [kernels.ANSWERS[unit]] for unit in found["units"]
    }
    assert 10 < run_on("0", "memory-bandwidth")["bandwidth"] < 50_000
