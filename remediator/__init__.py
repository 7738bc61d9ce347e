"""GPU node remediation for Kubernetes. The Python modules are private: see docs/architecture.md for what is public."""
