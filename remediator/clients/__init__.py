"""Kubernetes, Prometheus and Alertmanager, over the wire."""
