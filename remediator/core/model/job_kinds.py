"""The controllers whose jobs we know how to read."""

from collections.abc import Mapping

# The resource of each, by API group and kind.
JOB_KINDS: Mapping[tuple[str, str], str] = {
    ("batch", "Job"): "jobs",
    ("apps", "ReplicaSet"): "replicasets",
    ("jobset.x-k8s.io", "JobSet"): "jobsets",
    ("trainer.kubeflow.org", "TrainJob"): "trainjobs",
    ("kubeflow.org", "PyTorchJob"): "pytorchjobs",
    ("kubeflow.org", "MPIJob"): "mpijobs",
    ("ray.io", "RayCluster"): "rayclusters",
    ("ray.io", "RayJob"): "rayjobs",
    ("batch.volcano.sh", "Job"): "jobs",
}
