notifications:
  consoleUrl: https://gpus.example.com
  clusterName: prod-east
  receivers:
    - {name: gpu-team, type: slack, urlFile: /etc/remediator/secrets/slack/url}
    - name: tickets
      type: webhook
      url: https://tickets.example.com/hooks/gpu
      tokenFile: /etc/remediator/secrets/tickets/token
      events: [needs-attention, breaker-opened]
