telemetry:
  selector: cluster="prod"
  jobs: {dcgm: nvidia-dcgm-exporter, agent: gpu-remediator-agent}
alerts:
  runbookUrl: https://wiki.example.com/gpu/faults
