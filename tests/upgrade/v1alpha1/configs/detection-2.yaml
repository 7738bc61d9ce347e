faults:
  gpu-hot:
    parameters: {limit: 83}
    for: 5m
    avoid: true
    overrides:                    # the first match wins
      - {model: T4, parameters: {limit: 88}}
      - {selector: pool=liquid, parameters: {limit: 70}, ladder: [quarantine]}
  xid-63:                         # or 63, or "Xid 63"
    parameters: {times: 3, window: 1d}
    ladder: [reset-gpu]
  ib-downtime:
    parameters: {ncclIbTimeout: 22}
  job-memory-bound:
    ladder: [none]                # recorded, and no alert
