pools:
  - name: training
    selector: pool=training
    checks:
      burnIn: {enabled: true, maxJoining: 32}
