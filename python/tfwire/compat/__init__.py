"""Stand-ins for TensorFlow's generated modules and `timeline`: a script changes only imports."""

from tfwire.compat import (
    config_pb2,
    device_properties_pb2,
    graph_transfer_info_pb2,
    rewriter_config_pb2,
    step_stats_pb2,
    timeline,
)

__all__ = [
    "config_pb2",
    "device_properties_pb2",
    "graph_transfer_info_pb2",
    "rewriter_config_pb2",
    "step_stats_pb2",
    "timeline",
]
