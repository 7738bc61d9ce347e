rbac: {finishRepairs: true}
config: {mode: shadow}
