"""libcuda as C function pointers into Python, so that our calls pass through ctypes as they would into the driver."""

# ruff: noqa: N802 - the methods have the names of the calls that they stand in for

import ctypes
from ctypes import CFUNCTYPE, c_int, c_ulonglong

from remediator.checks.gpu.driver import SIGNATURES
from tests.probes.ptx import Program

OUT_OF_MEMORY, LAUNCH_FAILED = 2, 719
BYTES_PER_SECOND = 1e9


class FakeCuda:
    def __init__(self, capability=90, memory=8192 + 16384):
        self.attributes = {16: 1, 18: 0, 75: capability // 10, 76: capability % 10}
        self.free, self.allocations, self.programs, self.events = memory, {}, [], []
        self.clock, self.stuck_bit, self.errors, self.crash = 0.0, None, {}, None
        for name, types in SIGNATURES.items():
            setattr(self, name, CFUNCTYPE(c_int, *types)(self._guarded(name)))

    def _guarded(self, name):
        def call(*arguments):
            try:
                return self.errors.get(name) or getattr(self, f"_{name}", lambda *_: 0)(*arguments) or 0
            except Exception as error:  # noqa: BLE001 - ctypes would swallow it
                self.crash = error
                return LAUNCH_FAILED

        return call

    def read(self, address, size):
        data = bytes(self.allocations[address >> 32][address % 2**32 :][:size])
        assert len(data) == size, "read out of bounds"
        return data

    def write(self, address, data):
        allocation, offset = self.allocations[address >> 32], address % 2**32
        assert offset + len(data) <= len(allocation), "written out of bounds"
        allocation[offset : offset + len(data)] = data
        if self.stuck_bit and self.stuck_bit[0] == address >> 32:
            allocation[self.stuck_bit[1]] |= 1

    def _cuGetErrorName(self, code, text):
        text[0] = b"CUDA_ERROR_OF_A_TEST"

    def _cuDeviceGetAttribute(self, value, which, _):
        value[0] = self.attributes[which]

    def _cuMemGetInfo_v2(self, free, total):
        free[0], total[0] = self.free, 2 * self.free

    def _cuMemAlloc_v2(self, address, size):
        if not 0 < size <= self.free:
            return OUT_OF_MEMORY
        self.free -= size
        number = len(self.allocations) + 1
        self.allocations[number], address[0] = bytearray(b"\xee" * size), number << 32
        return 0

    def _cuMemFree_v2(self, address):
        self.free += len(self.allocations[address >> 32])
        self.allocations[address >> 32] = None

    def _cuMemsetD32_v2(self, address, word, count):
        self.write(address, word.to_bytes(4, "little") * count)

    def _cuMemcpyHtoD_v2(self, address, source, size):
        self.write(address, ctypes.string_at(source, size))

    def _cuMemcpyDtoH_v2(self, target, address, size):
        ctypes.memmove(target, self.read(address, size), size)

    def _cuMemcpyDtoD_v2(self, target, source, size):
        self.write(target, self.read(source, size))
        self.clock += size / BYTES_PER_SECOND

    def _cuModuleLoadData(self, module, text):
        self.programs.append(Program(ctypes.string_at(text).decode()))
        module[0] = len(self.programs)

    def _cuModuleGetFunction(self, function, module, name):
        assert name == b"run"
        function[0] = module

    def _cuLaunchKernel(self, function, blocks, y, z, threads, height, depth, shared, stream, parameters, extra):
        assert (y, z, height, depth, shared, stream, bool(extra)) == (1, 1, 1, 1, 0, None, False)
        values = [c_ulonglong.from_address(parameters[n]).value for n in range(4)]
        self.programs[function - 1].launch(self, blocks, threads, values)

    def _cuEventCreate(self, event, _):
        self.events.append(None)
        event[0] = len(self.events)

    def _cuEventRecord(self, event, _):
        self.events[event - 1] = self.clock

    def _cuEventElapsedTime(self, milliseconds, start, end):
        milliseconds[0] = 1000 * (self.events[end - 1] - self.events[start - 1])
