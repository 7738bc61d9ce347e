controller: {secrets: [thanos]}
config:
  prometheus: {url: "https://thanos.example.com", tokenFile: /etc/remediator/secrets/thanos/token}
  telemetry: {selector: 'cluster="prod"'}
  faults:
    gpu-hot: {parameters: {limit: 83}, for: 5m}
