apiVersion: v2
name: gpu-remediator
description: Takes a Kubernetes GPU node from a fault back to service, within its operators' consent and limits.
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is stable from 1.30.
kubeVersion: ">=1.30.0-0"
