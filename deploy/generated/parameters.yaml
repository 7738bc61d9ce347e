# Rendered by `make generate`. The chart's templates fill in the parts between at signs.
keys:
  - actions
  - actionsPerHour
  - activityBelow
  - after
  - afterFault
  - afterRepair
  - alertmanager
  - alerts
  - alsoNeeds
  - alwaysAsk
  - api
  - audiences
  - avoid
  - basicAuth
  - breaker
  - burnIn
  - caFile
  - calm
  - certFile
  - check
  - checkpointMetric
  - checks
  - cluster
  - clusterApi
  - clusterIsExternal
  - clusterName
  - command
  - companion
  - condition
  - consent
  - consoleUrl
  - cooldown
  - credentialsFile
  - custom
  - days
  - dcgm
  - deadPodsPastBudget
  - deadline
  - default
  - detectors
  - diagnostics
  - directory
  - dismissed
  - domains
  - drain
  - emptyDir
  - enabled
  - ended
  - escalation
  - eventHold
  - events
  - every
  - evidence
  - expected
  - external
  - extraReadings
  - failedIf
  - family
  - faults
  - floor
  - for
  - freezes
  - from
  - gracePeriod
  - groupPrefix
  - groupWait
  - groups
  - groupsHeader
  - guests
  - headers
  - heldBack
  - idle
  - image
  - imagePullSecrets
  - images
  - inactiveFor
  - infinibandPorts
  - inputs
  - insecureSkipVerify
  - interval
  - jobs
  - karpenter
  - keepWaitingNodes
  - keyFile
  - killsWork
  - kind
  - kubeconfig
  - kubernetes
  - label
  - labelled
  - labels
  - ladder
  - ladders
  - limits
  - lookback
  - maintenance
  - maxAtOnce
  - maxAttempts
  - maxDisrupting
  - maxJoining
  - maxParked
  - maxRecords
  - maxUnavailable
  - memoryBandwidth
  - minNodes
  - mode
  - model
  - name
  - namespace
  - namespaces
  - nccl
  - ncclEnv
  - ncclGroup
  - ncclGroupPort
  - ncclTimeoutMetric
  - neverEvict
  - nodeLabels
  - nodes
  - notifications
  - nvlinkDomainLabel
  - observe
  - offenderAfter
  - offenderWindow
  - onDeadline
  - overrides
  - parameters
  - params
  - passedIf
  - passwordFile
  - pauseLabels
  - periodic
  - podEvents
  - pools
  - presets
  - prometheus
  - providers
  - proxy
  - query
  - quiet
  - rackLabel
  - reason
  - rebootDeadline
  - receivers
  - redfish
  - region
  - remindAfter
  - replacementsPerDay
  - reportsStatus
  - requests
  - requestsPerSecond
  - reset
  - resetDeadline
  - resetTypes
  - retention
  - retryAfter
  - rma
  - rules
  - rulesOut
  - run
  - runbook
  - runbookUrl
  - runtimeClassName
  - s3
  - sameFault
  - scope
  - secretFile
  - selector
  - settle
  - size
  - spareOtherGpus
  - staleAfter
  - startDeadline
  - status
  - stepTimeMetric
  - supporting
  - suspect
  - sweep
  - taint
  - telemetry
  - then
  - threshold
  - timeLimit
  - timeZone
  - timeout
  - title
  - tls
  - to
  - tokenFile
  - tolerance
  - tries
  - type
  - unmanaged
  - unreachable
  - url
  - urlFile
  - urls
  - userHeader
  - userPrefix
  - username
  - validation
  - versionLabels
  - wait
  - webhook
  - window
  - windows
  - within
  - xids
faults:
  xid:
    defaults:
      window: 2m
      maxAge: 1h
    ranges: {}
  driver-asks-reset:
    defaults: {}
    ranges: {}
  driver-asks-reboot:
    defaults: {}
    ranges: {}
  driver-asks-drain:
    defaults: {}
    ranges: {}
  log-asks-reset:
    defaults:
      maxAge: 1h
    ranges: {}
  log-asks-reboot:
    defaults:
      maxAge: 1h
    ranges: {}
  job-xids:
    defaults:
      nodes: 2
      window: 30m
    ranges:
      nodes:
        whole: true
        from: 1
        below: 1000000
        text: a whole number, at least 1 and below 1000000
  gpu-suspect:
    defaults:
      times: 3
      window: 1d
    ranges:
      times:
        whole: true
        from: 1
        below: 1000000
        text: a whole number, at least 1 and below 1000000
  ecc-double-bit:
    defaults:
      window: 5m
    ranges: {}
  ecc-spike:
    defaults:
      errors: 1000
      window: 10m
    ranges:
      errors:
        whole: true
        from: 0
        below: 1000000000
        text: a whole number, at least 0 and below 1000000000
  rows-remapped:
    defaults:
      window: 5m
    ranges: {}
  remap-pending:
    defaults: {}
    ranges: {}
  remap-failed:
    defaults: {}
    ranges: {}
  memory-exhausted:
    defaults:
      rows: 512
      pages: 60
    ranges:
      rows:
        whole: true
        from: 1
        below: 1000000
        text: a whole number, at least 1 and below 1000000
      pages:
        whole: true
        from: 1
        below: 1000000
        text: a whole number, at least 1 and below 1000000
  gpu-missing:
    defaults:
      expected: 0
      grace: 15m
    ranges:
      expected:
        whole: true
        from: 0
        to: 64
        text: a whole number, at least 0 and at most 64
  gpu-lost:
    defaults: {}
    ranges: {}
  gpu-withdrawn:
    defaults:
      grace: 15m
    ranges: {}
  telemetry-frozen:
    defaults:
      window: 5m
    ranges: {}
  driver-hung:
    defaults: {}
    ranges: {}
  telemetry-missing:
    defaults:
      grace: 15m
    ranges: {}
  exporter-down:
    defaults: {}
    ranges: {}
  telemetry-unattributed:
    defaults: {}
    ranges: {}
  rack-hot:
    defaults:
      limit: 85
      nodes: 3
      share: 0.5
      manyNodes: 8
    ranges:
      limit:
        from: 30
        to: 124
        text: at least 30 and at most 124
      nodes:
        whole: true
        from: 1
        below: 1000000
        text: a whole number, at least 1 and below 1000000
      share:
        from: 0
        to: 1
        text: at least 0 and at most 1
      manyNodes:
        whole: true
        from: 1
        below: 1000000
        text: a whole number, at least 1 and below 1000000
  gpu-hot:
    defaults:
      limit: 85
      memoryLimit: 95
    ranges:
      limit:
        from: 30
        to: 124
        text: at least 30 and at most 124
      memoryLimit:
        from: 30
        to: 124
        text: at least 30 and at most 124
  gpu-thermal-slowdown:
    defaults: {}
    ranges: {}
  gpu-power-brake:
    defaults: {}
    ranges: {}
  gpu-hw-slowdown:
    defaults: {}
    ranges: {}
  gpu-thermal-trip:
    defaults:
      limit: 96
    ranges:
      limit:
        from: 30
        to: 124
        text: at least 30 and at most 124
  gpu-power-abnormal:
    defaults:
      ceiling: 1600
      overLimit: 1.15
      underLimit: 0.2
    ranges:
      ceiling:
        from: 30
        below: 10000
        text: at least 30 and below 10000
      overLimit:
        above: 0
        to: 10
        text: above 0 and at most 10
      underLimit:
        from: 0
        to: 1
        below: overLimit
        text: at least 0 and at most 1 and below overLimit
  nvlink-down:
    defaults:
      settle: 30s
      window: 10m
    ranges:
      settle:
        below: window
        text: below window
  nvlink-degraded:
    defaults:
      crcErrors: 100
      window: 5m
    ranges:
      crcErrors:
        whole: true
        from: 0
        below: 1000000000
        text: a whole number, at least 0 and below 1000000000
  nvswitch-fatal:
    defaults:
      settle: 30s
      maxAge: 30m
    ranges:
      settle:
        below: maxAge
        text: below maxAge
  nvswitch-errors:
    defaults:
      window: 10m
    ranges: {}
  fabric-domain-down:
    defaults:
      nodes: 2
      share: 0.5
    ranges:
      nodes:
        whole: true
        from: 1
        below: 1000000
        text: a whole number, at least 1 and below 1000000
      share:
        from: 0
        to: 1
        text: at least 0 and at most 1
  fabric-down:
    defaults: {}
    ranges: {}
  fabric-degraded:
    defaults: {}
    ranges: {}
  pcie-replays:
    defaults:
      perMinute: 31
      window: 5m
    ranges:
      perMinute:
        from: 0
        below: 1000000
        text: at least 0 and below 1000000
  pcie-degraded:
    defaults:
      baseline: 1h
    ranges: {}
  ib-flapping:
    defaults:
      times: 3
      window: 10m
    ranges:
      times:
        whole: true
        from: 1
        below: 1000000
        text: a whole number, at least 1 and below 1000000
  ib-downtime:
    defaults:
      ncclIbTimeout: 20
      ncclIbRetries: 7
      window: 10m
    ranges:
      ncclIbTimeout:
        whole: true
        from: 1
        to: 31
        text: a whole number, at least 1 and at most 31
      ncclIbRetries:
        whole: true
        from: 0
        to: 7
        text: a whole number, at least 0 and at most 7
  ib-port-down:
    defaults:
      grace: 10m
    ranges: {}
  ib-degraded:
    defaults:
      errors: 100
      window: 10m
      baseline: 1d
    ranges:
      errors:
        whole: true
        from: 0
        below: 1000000000
        text: a whole number, at least 0 and below 1000000000
  host-memory-failed:
    defaults:
      window: 5m
    ranges: {}
  host-memory-errors:
    defaults:
      errors: 100
      window: 10m
    ranges:
      errors:
        whole: true
        from: 0
        below: 1000000000
        text: a whole number, at least 0 and below 1000000000
  disk-failed:
    defaults: {}
    ranges: {}
  disk-read-only:
    defaults:
      mountpoints: /|/var|/var/lib/(kubelet|containerd|docker)
      window: 5m
    ranges: {}
  nic-faulty:
    defaults:
      devices: (en|bond|eth).*
      errors: 100
      times: 3
      window: 10m
    ranges:
      errors:
        whole: true
        from: 0
        below: 1000000000
        text: a whole number, at least 0 and below 1000000000
      times:
        whole: true
        from: 1
        below: 1000000
        text: a whole number, at least 1 and below 1000000
  psu-failed:
    defaults: {}
    ranges: {}
  gpu-slow:
    defaults:
      ofPeers: 0.8
      ofBaseline: 0.6
      baseline: 1d
    ranges:
      ofPeers:
        above: 0
        to: 1
        text: above 0 and at most 1
      ofBaseline:
        above: 0
        to: 1
        text: above 0 and at most 1
  straggler:
    defaults:
      factor: 1.2
    ranges:
      factor:
        from: 1
        to: 100
        text: at least 1 and at most 100
  job-stalled:
    defaults:
      window: 10m
    ranges: {}
  straggler-hot:
    defaults: {}
    ranges: {}
  straggler-link:
    defaults: {}
    ranges: {}
  job-underuses-gpus:
    defaults:
      util: 90
      smActivity: 0.2
      tensorActivity: 0.05
    ranges:
      util:
        whole: true
        from: 0
        to: 99
        text: a whole number, at least 0 and at most 99
      smActivity:
        above: 0
        to: 1
        text: above 0 and at most 1
      tensorActivity:
        above: 0
        to: 1
        text: above 0 and at most 1
  job-starved:
    defaults:
      dramActivity: 0.3
    ranges:
      dramActivity:
        above: 0
        to: 1
        text: above 0 and at most 1
  job-memory-bound:
    defaults:
      dramActivity: 0.6
    ranges:
      dramActivity:
        above: 0
        to: 1
        text: above 0 and at most 1
  node-not-ready:
    defaults:
      window: 30m
    ranges: {}
  node-gone:
    defaults:
      othersDown: 0.1
    ranges:
      othersDown:
        from: 0
        to: 1
        text: at least 0 and at most 1
  xid-N:
    defaults:
      times: 1
      window: 1h
    ranges:
      times:
        whole: true
        from: 1
        below: 1000000
        text: a whole number, at least 1 and below 1000000
