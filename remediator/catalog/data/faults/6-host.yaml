host-memory-failed:
  title: New uncorrectable error in host memory
  family: Host
  kind: event
  scope: host
  parameters: {window: 5m}
  check: |
    $from("counter", node_edac_uncorrectable_errors_total > min_over_time(node_edac_uncorrectable_errors_total[$window]))
  ladder: [replace, quarantine]
  supporting: [uptime, other-faults]
  runbook: Have the DIMM replaced; `ras-mc-ctl --errors` or the BMC's event log names it. Under a VM, move the guest.

host-memory-errors:
  title: Correctable errors in host memory are spiking
  family: Host
  scope: host
  parameters: {errors: 100, window: 10m}
  check: increase(node_edac_correctable_errors_total[$window]) > $errors
  supporting: [uptime]
  runbook: No data is lost yet. Plan to replace the DIMM.

disk-failed:
  title: An NVMe disk has failed
  family: Host
  scope: host
  labels: [device]
  check: node_nvme_info{state="dead"}
  for: 2m
  ladder: [replace, quarantine]
  inputs: [node_nvme_info]
  supporting: [uptime, other-faults]
  runbook: The kernel has given the controller up. Read `dmesg` and `nvme smart-log`, and have the disk replaced.

disk-read-only:
  title: A system disk has turned read-only
  family: Host
  kind: event
  scope: host
  parameters: {mountpoints: "/|/var|/var/lib/(kubelet|containerd|docker)", window: 5m}
  # Some systems keep their root read-only from the start.
  check: |
    $from("gauge", node_filesystem_readonly{mountpoint=~$mountpoints, fstype=~"ext4|xfs|btrfs"} == 1
      and min_over_time(node_filesystem_readonly{mountpoint=~$mountpoints, fstype=~"ext4|xfs|btrfs"}[$window]) == 0)
  ladder: [reboot, reprovision, replace, quarantine]
  supporting: [uptime, other-faults]
  runbook: The kernel remounted it after errors. A reboot checks the file system; if it recurs, have the disk replaced.

nic-faulty:
  title: A network interface has errors or loses its carrier
  family: Host
  scope: host
  labels: [device]
  parameters: {devices: "(en|bond|eth).*", errors: 100, times: 3, window: 10m}
  check: |
    increase(node_network_receive_errs_total{device=~$devices}[$window]) > $errors
    or floor(increase(node_network_carrier_down_changes_total{device=~$devices}[$window])) >= $times
  for: 2m
  supporting: [uptime]
  runbook: Read `ethtool -S DEVICE`, and have the cable and transceiver checked.

psu-failed:
  title: The BMC reports a failed power supply
  family: Host
  scope: host
  check: ipmi_sensor_state{type="Power Supply"} == 2
  for: 2m
  supporting: [power, uptime]
  runbook: The node runs without redundancy, and its GPUs may be braked. Have the supply and its feed checked.
