providers:
  - name: bmc
    selector: site=dc1
    redfish:
      url: https://{host}-bmc.example.net
      urls: {gpu-17: "https://10.8.0.17"}
      basicAuth: {username: remediator, passwordFile: /etc/bmc/password}
      tls: {caFile: /etc/bmc/ca.pem}
  - name: capi
    clusterApi: {namespace: prod, cluster: training, kubeconfig: /etc/capi/kubeconfig}
  - name: karpenter
    karpenter: {}
  - name: tickets
    selector: site=dc1
    actions: [reprovision, replace]
    deadline: 3d
    webhook: {url: "https://repairs.example.net/gpu", secretFile: /etc/tickets/secret}
