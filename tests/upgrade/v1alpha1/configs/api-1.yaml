api:
  proxy: {secretFile: /etc/remediator/proxy/secret, userHeader: X-Forwarded-Email, userPrefix: "oidc:", groupPrefix: "oidc:"}
