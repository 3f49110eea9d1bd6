"""A fitted model, saved as sorted JSON with its arrays in one sidecar file."""

from outlier_pipeline.execution.lock.loader import deserialize_lock, load_lock
from outlier_pipeline.execution.lock.writer import save_lock, serialize_lock

__all__ = ["deserialize_lock", "load_lock", "save_lock", "serialize_lock"]
