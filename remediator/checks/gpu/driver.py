"""The few calls of the CUDA driver API that the checks need, through ctypes."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_ulonglong, c_void_p
from enum import IntEnum
from typing import Any

# GKE mounts the driver where the loader does not look.
LIBRARIES = ("libcuda.so.1", "/usr/local/nvidia/lib64/libcuda.so.1")
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuGetErrorName": (c_int, POINTER(c_char_p)),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetAttribute": (POINTER(c_int), c_int, c_int),
    "cuDevicePrimaryCtxRetain": (POINTER(c_void_p), c_int),
    "cuCtxSetCurrent": (c_void_p,),
    "cuCtxSynchronize": (),
    "cuMemGetInfo_v2": (POINTER(c_size_t), POINTER(c_size_t)),
    "cuMemAlloc_v2": (POINTER(c_ulonglong), c_size_t),
    "cuMemFree_v2": (c_ulonglong,),
    "cuMemsetD32_v2": (c_ulonglong, c_uint, c_size_t),
    "cuMemcpyHtoD_v2": (c_ulonglong, c_void_p, c_size_t),
    "cuMemcpyDtoH_v2": (c_void_p, c_ulonglong, c_size_t),
    "cuMemcpyDtoD_v2": (c_ulonglong, c_ulonglong, c_size_t),
    "cuModuleLoadData": (POINTER(c_void_p), c_void_p),
    "cuModuleGetFunction": (POINTER(c_void_p), c_void_p, c_char_p),
    "cuLaunchKernel": (c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), POINTER(c_void_p)),
    "cuEventCreate": (POINTER(c_void_p), c_uint),
    "cuEventRecord": (c_void_p, c_void_p),
    "cuEventSynchronize": (c_void_p,),
    "cuEventElapsedTime": (POINTER(c_float), c_void_p, c_void_p),
}


class Attribute(IntEnum):
    MULTIPROCESSOR_COUNT = 16
    INTEGRATED = 18
    COMPUTE_CAPABILITY_MAJOR = 75
    COMPUTE_CAPABILITY_MINOR = 76


class CudaError(Exception):
    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


def load_library() -> ctypes.CDLL:
    for name in LIBRARIES:
        with suppress(OSError):
            return ctypes.CDLL(name)
    raise CudaError("libcuda.so.1 is not in this container: the NVIDIA runtime did not start it")


class Device:
    """The first GPU that CUDA_VISIBLE_DEVICES shows. What it holds ends with the process."""

    def __init__(self, library: Any) -> None:
        self._library = library
        self._device, context = c_int(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(self._device), 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), self._device)
        self._call("cuCtxSetCurrent", context)

    def attribute(self, which: Attribute) -> int:
        value = c_int()
        self._call("cuDeviceGetAttribute", byref(value), which, self._device)
        return value.value

    @property
    def capability(self) -> int:
        """90 for sm_90."""
        major, minor = Attribute.COMPUTE_CAPABILITY_MAJOR, Attribute.COMPUTE_CAPABILITY_MINOR
        return 10 * self.attribute(major) + self.attribute(minor)

    def free_bytes(self) -> int:
        free, total = c_size_t(), c_size_t()
        self._call("cuMemGetInfo_v2", byref(free), byref(total))
        return free.value

    def allocate(self, size: int) -> int:
        address = c_ulonglong()
        self._call("cuMemAlloc_v2", byref(address), size)
        return address.value

    def free(self, address: int) -> None:
        self._call("cuMemFree_v2", address)

    def fill(self, address: int, word: int, size: int) -> None:
        self._call("cuMemsetD32_v2", address, word, size // 4)

    def upload(self, data: bytes) -> int:
        address = self.allocate(len(data))
        self._call("cuMemcpyHtoD_v2", address, data, len(data))
        return address

    def download(self, address: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        self._call("cuMemcpyDtoH_v2", buffer, address, size)
        return buffer.raw

    def copy(self, target: int, source: int, size: int) -> None:
        self._call("cuMemcpyDtoD_v2", target, source, size)

    def compile(self, ptx: str, entry: str) -> c_void_p:
        module, function = c_void_p(), c_void_p()
        self._call("cuModuleLoadData", byref(module), ptx.encode())
        self._call("cuModuleGetFunction", byref(function), module, entry.encode())
        return function

    def launch(self, function: c_void_p, blocks: int, threads: int, arguments: Sequence[int]) -> None:
        """Waits for the end. Every parameter of our kernels has 64 bits."""
        values = [c_ulonglong(argument) for argument in arguments]
        pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self._call("cuLaunchKernel", function, blocks, 1, 1, threads, 1, 1, 0, None, pointers, None)
        self._call("cuCtxSynchronize")

    def seconds_for(self, work: Callable[[], None]) -> float:
        """By the GPU's clock, which a busy CPU does not slow."""
        start, end, milliseconds = c_void_p(), c_void_p(), c_float()
        self._call("cuEventCreate", byref(start), 0)
        self._call("cuEventCreate", byref(end), 0)
        self._call("cuEventRecord", start, None)
        work()
        self._call("cuEventRecord", end, None)
        self._call("cuEventSynchronize", end)
        self._call("cuEventElapsedTime", byref(milliseconds), start, end)
        return milliseconds.value / 1000

    def _call(self, name: str, *arguments: object) -> None:
        if code := self._function(name)(*arguments):
            text = c_char_p()
            self._function("cuGetErrorName")(code, byref(text))
            raise CudaError(f"{name} gave {text.value.decode() if text.value else f'error {code}'}", code)

    def _function(self, name: str) -> Any:
        function = getattr(self._library, name, None)
        if function is None:
            raise CudaError(f"this driver has no {name}")
        function.argtypes, function.restype = SIGNATURES[name], c_int
        return function
