"""A config on the past that a Prometheus holds."""
