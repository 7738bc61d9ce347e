# For each number in a shipped fault, the values with which its comparison can come out either way. The upper bounds
# of readings are those from which the check discards a reading as a placeholder. `xid-N` is any single code.
# `below` may name another parameter.
xid-N:
  times: &count {whole: true, from: 1, below: 1000000}
job-xids: {nodes: *count}
gpu-suspect:
  times: *count
  factor: {from: 1, to: 100}
ecc-spike:
  errors: &errors {whole: true, from: 0, below: 1000000000}
memory-exhausted: {rows: *count, pages: *count}
gpu-missing:
  expected: {whole: true, from: 0, to: 64}
gpu-not-started: {times: *count}
driver-failed: {times: *count}
rack-hot:
  # An idle GPU is at about 30 C.
  limit: &celsius {from: 30, to: 124}
  nodes: *count
  share: &share {from: 0, to: 1}
  manyNodes: *count
gpu-hot: {limit: *celsius, memoryLimit: *celsius}
gpu-thermal-trip: {limit: *celsius}
gpu-power-abnormal:
  ceiling: {from: 30, below: 10000}
  overLimit: {above: 0, to: 10}
  underLimit: {from: 0, to: 1, below: overLimit}
nvlink-down:
  settle: {below: window}
nvlink-degraded: {crcErrors: *errors}
nvswitch-fatal:
  settle: {below: maxAge}
nvlink-unusable: {times: *count}
fabric-domain-down: {nodes: *count, share: *share}
pcie-replays:
  perMinute: {from: 0, below: 1000000}
ib-flapping: {times: *count}
ib-downtime:
  ncclIbTimeout: {whole: true, from: 1, to: 31}
  ncclIbRetries: {whole: true, from: 0, to: 7}
ib-degraded: {errors: *errors}
host-memory-errors: {errors: *errors}
nic-faulty: {errors: *errors, times: *count}
gpu-slow:
  ofPeers: &fraction {above: 0, to: 1}
  ofBaseline: *fraction
straggler:
  factor: {from: 1, to: 100}
job-underuses-gpus:
  util: {whole: true, from: 0, to: 99}
  smActivity: *fraction
  tensorActivity: *fraction
job-starved: {dramActivity: *fraction}
job-memory-bound: {dramActivity: *fraction}
node-gone: {othersDown: *share}
