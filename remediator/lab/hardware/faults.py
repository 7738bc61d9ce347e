"""How each of the catalog's faults shows. An Xid without a row here is just its line in the kernel log."""

from remediator.lab.hardware.symptoms import (
    FAN,
    FAN_SPEED,
    NCCL_TIMEOUTS,
    POWER_SUPPLY,
    STEP_TIME,
    Logged,
    Rising,
    Symptoms,
    disk,
    failure,
    memory,
    nic,
    nvme,
    port,
    port_problem,
)

_RECOVERY, _CLOCK_EVENTS = "GET_GPU_RECOVERY_ACTION", "CLOCKS_EVENT_REASONS"
_FROZEN = {"TOTAL_ENERGY_CONSUMPTION": 1e9}
_HOT = {"GPU_TEMP": 88, "GPU_TEMP_LIMIT": -1, _CLOCK_EVENTS: 32}
_HALF_CLOCK = {"SM_CLOCK": 900}
_NVLINK_ERRORS = {"NVLINK_ERROR_DL_CRC": Rising(50), "NVLINK_ERROR_DL_RECOVERY": Rising(1)}
_FABRIC_FAILED = {"FABRIC_MANAGER_STATUS": 4}
_PORT_DOWN = {port("state_id"): 1, port("physical_state_id"): 2, port("link_downed_total"): 1}
_SLOW_STEPS = {STEP_TIME: 3.4}
_LITTLE_WORK = {"PROF_SM_ACTIVE": 0.08, "PROF_PIPE_TENSOR_ACTIVE": 0.01}

FAULTS = {
    # Xid
    "xid-79": Symptoms(logs=(Logged(79),), gpu_lost=True),
    "xid-119": Symptoms(logs=(Logged(119),), driver_hung=True),
    "driver-asks-reset": Symptoms(gpu={_RECOVERY: 1}),
    "driver-asks-reboot": Symptoms(gpu={_RECOVERY: 2}),
    "driver-asks-drain": Symptoms(gpu={_RECOVERY: 3}),
    "log-asks-reset": Symptoms(logs=(Logged(154, "reset"),)),
    "log-asks-reboot": Symptoms(logs=(Logged(154, "reboot"),)),
    # Memory
    "ecc-double-bit": Symptoms(gpu={"ECC_DBE_VOL_TOTAL": 1}),
    "ecc-spike": Symptoms(gpu={"ECC_SBE_VOL_TOTAL": Rising(500)}),
    "rows-remapped": Symptoms(gpu={"UNCORRECTABLE_REMAPPED_ROWS": 2}),
    "remap-pending": Symptoms(gpu={"ROW_REMAP_PENDING": 1}),
    "remap-failed": Symptoms(gpu={"ROW_REMAP_FAILURE": 1}),
    "memory-exhausted": Symptoms(gpu={"UNCORRECTABLE_REMAPPED_ROWS": 512}),
    # Lost GPU
    "gpu-missing": Symptoms(gpu_lost=True),
    "gpu-lost": Symptoms(gpu_lost=True, gpu_withdrawn=True),
    "gpu-withdrawn": Symptoms(gpu_withdrawn=True),
    "gpu-not-started": Symptoms(logs=failure("init-failed", 3)),
    "driver-failed": Symptoms(logs=failure("uvm-fatal")),
    "telemetry-frozen": Symptoms(gpu=_FROZEN, every_gpu=True),
    "driver-hung": Symptoms(gpu=_FROZEN, every_gpu=True, gpu_withdrawn=True),
    "telemetry-missing": Symptoms(driver_hung=True),
    "exporter-down": Symptoms(exporter_down=True),
    # Heat and power
    "gpu-hot": Symptoms(gpu=_HOT),
    "rack-hot": Symptoms(gpu=_HOT, every_gpu=True),
    "gpu-thermal-slowdown": Symptoms(gpu=_HOT | _HALF_CLOCK | {_CLOCK_EVENTS: 8 + 64}),
    "gpu-power-brake": Symptoms(gpu=_HALF_CLOCK | {_CLOCK_EVENTS: 8 + 128}),
    "gpu-hw-slowdown": Symptoms(gpu=_HALF_CLOCK | {_CLOCK_EVENTS: 8}),
    "gpu-thermal-trip": Symptoms(gpu={"GPU_TEMP": 99, "GPU_TEMP_LIMIT": -12}),
    "gpu-power-abnormal": Symptoms(gpu={"POWER_USAGE": 1900}),
    # Links
    "nvlink-down": Symptoms(logs=(Logged(74, "fatal"),), gpu={_RECOVERY: 1}),
    "nvlink-degraded": Symptoms(gpu=_NVLINK_ERRORS),
    "nvswitch-fatal": Symptoms(logs=(Logged(23001, "fatal", "sxid"),)),
    "nvswitch-errors": Symptoms(logs=(Logged(12028, "nonfatal", "sxid"),)),
    "nvlink-unusable": Symptoms(logs=failure("link-discovery", 3)),
    "adapter-failed": Symptoms(logs=failure("adapter-firmware")),
    "fabric-down": Symptoms(gpu=_FABRIC_FAILED),
    "fabric-domain-down": Symptoms(gpu=_FABRIC_FAILED, every_gpu=True),
    "fabric-degraded": Symptoms(gpu={"FABRIC_HEALTH_MASK": 0x1A9}),
    "pcie-replays": Symptoms(gpu={"PCIE_REPLAY_COUNTER": Rising(100)}),
    "pcie-degraded": Symptoms(gpu={"PCIE_LINK_WIDTH": 4}),
    "ib-flapping": Symptoms(host={port("link_downed_total"): Rising(1)}),
    "ib-downtime": Symptoms(host=_PORT_DOWN),
    "ib-port-down": Symptoms(host=_PORT_DOWN),
    "ib-degraded": Symptoms(host={port("symbol_error_total"): Rising(50), port("rate_bytes_per_second"): 2.5e10}),
    "ib-port-missing": Symptoms(host=port_problem("no-driver")),
    "ib-pcie-degraded": Symptoms(host=port_problem("pcie")),
    "ib-gid-wrong": Symptoms(host=port_problem("no-gid")),
    # Silent slowness: these need a workload on the node
    "gpu-slow": Symptoms(gpu=_HALF_CLOCK),
    "straggler": Symptoms(host=_SLOW_STEPS),
    "straggler-hot": Symptoms(host=_SLOW_STEPS, gpu=_HOT),
    "straggler-link": Symptoms(host=_SLOW_STEPS, gpu=_NVLINK_ERRORS),
    "job-stalled": Symptoms(host={NCCL_TIMEOUTS: 1}),
    "job-starved": Symptoms(gpu=_LITTLE_WORK | {"PROF_DRAM_ACTIVE": 0.04}, every_gpu=True),
    "job-memory-bound": Symptoms(gpu=_LITTLE_WORK | {"PROF_DRAM_ACTIVE": 0.9}, every_gpu=True),
    # Host
    "host-memory-failed": Symptoms(host={memory("uncorrectable"): 1}),
    "host-memory-errors": Symptoms(host={memory("correctable"): Rising(50)}),
    "disk-failed": Symptoms(host={nvme("live"): None, nvme("dead"): 1}),
    "disk-read-only": Symptoms(host={disk("readonly"): 1}),
    "nic-faulty": Symptoms(host={nic("receive_errs_total"): Rising(50)}),
    "psu-failed": Symptoms(host={POWER_SUPPLY: 2}),
    "fan-failed": Symptoms(host={FAN: 2, FAN_SPEED: 0}),
    "node-not-ready": Symptoms(not_ready=True, host={memory("correctable"): Rising(50)}),
    "node-gone": Symptoms(unreachable=True),
    # No fault in the catalog: NotReady alone must never start a repair
    "kubelet-not-ready": Symptoms(not_ready=True),
}
