ecc-double-bit:
  title: New uncorrectable memory error
  family: Memory
  kind: event
  parameters: {window: 5m}
  check: $from("counter", $grown(DCGM_FI_DEV_ECC_DBE_VOL_TOTAL, $window))
  lookback: $window
  ladder: [reset-gpu, reboot, reprovision, replace]
  companion: true
  killsWork: true
  supporting: [last-xid, remapped-rows, remap-failure, overheating]
  runbook: >-
    The count of double-bit errors rose; an old count that stands still is history. Reset the GPU so that it remaps the
    memory, and distrust checkpoints written since.

ecc-spike:
  title: Correctable memory errors are spiking
  family: Memory
  parameters: {errors: 1000, window: 10m}
  check: increase(DCGM_FI_DEV_ECC_SBE_VOL_TOTAL[$window]) > $errors < 1e9
  supporting: [double-bit, remapped-rows, overheating]
  runbook: No data is lost, and a slow drift is normal. A spike often precedes a double-bit error, so plan a diagnostic run.

rows-remapped:
  title: Memory rows were newly remapped after uncorrectable errors
  family: Memory
  parameters: {window: 5m}
  # VictoriaMetrics counts a new series from zero, so `delta` alone would blame every GPU that has ever remapped a row.
  check: |
    delta(DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS[$window]) > 0 < 1e6
    and stddev_over_time(DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS[$window]) > 0
  supporting: [last-xid, double-bit, remap-failure]
  runbook: >-
    With the exporter's default fields this may be the only trace of a memory error. Run `nvidia-smi -q -d ROW_REMAPPER`,
    and reset the GPU if a remap is pending.

remap-pending:
  title: A memory repair awaits a reset
  family: Memory
  check: DCGM_FI_DEV_ROW_REMAP_PENDING == 1 or DCGM_FI_DEV_RETIRED_PENDING == 1
  ladder: [reset-gpu, reboot, reprovision, replace]
  companion: true
  supporting: [last-xid, double-bit, remapped-rows, remap-failure]
  runbook: Running work may finish. The reset puts the spare row or page into use.

remap-failed:
  title: A memory row could not be remapped
  family: Memory
  check: DCGM_FI_DEV_ROW_REMAP_FAILURE == 1
  ladder: [replace, quarantine]
  supporting: [last-xid, double-bit, remapped-rows]
  runbook: No reset or reboot cures this. Return the GPU to its vendor.

memory-exhausted:
  title: The GPU's spare memory is used up
  family: Memory
  parameters: {rows: 512, pages: 60}
  check: |
    DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS >= $rows < 1e6
    or (DCGM_FI_DEV_RETIRED_SBE + DCGM_FI_DEV_RETIRED_DBE) >= $pages < 1e6
    or DCGM_FI_DEV_THRESHOLD_SRM == 1
    or DCGM_FI_DEV_MEMORY_UNREPAIRABLE_FLAG == 1
  for: 1m
  ladder: [replace, quarantine]
  supporting: [remapped-rows, double-bit, remap-failure]
  runbook: >-
    Too many rows are remapped or pages retired, SRAM errors passed their threshold, or the driver calls the memory
    unrepairable. Return the GPU to its vendor.
