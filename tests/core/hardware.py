from remediator.analysis.world.hardware import EXPORTER_LABEL, GPU_RESOURCE

__all__ = ["EXPORTER_LABEL", "GPU_RESOURCE"]
