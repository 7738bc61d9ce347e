config:
  mode: enforce
  consent:
    xids: {48: auto, 79: auto}
    faults: {remap-pending: auto}
