diagnostics:
  s3:
    url: https://my-bucket.s3.eu-west-1.amazonaws.com/gpu-captures    # or http://minio:9000/my-bucket
    region: eu-west-1
    credentialsFile: /etc/remediator/s3/credentials
