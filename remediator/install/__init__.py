"""What goes into a cluster: access, admission policies, and the generated parts of the Helm chart."""
