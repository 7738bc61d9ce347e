from remediator.analysis.world.monitoring import Monitoring

__all__ = ["Monitoring"]
