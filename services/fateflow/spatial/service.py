"""The mapping, as the shared gRPC layer sees it."""

from fateflow.rpc.service import Service
from fateflow.settings.spatial import SpatialSettings
from fateflow.v1 import spatial_pb2

SERVICE = Service(
    name="spatial",
    run=spatial_pb2.DESCRIPTOR.services_by_name["SpatialService"].methods_by_name["Run"],
    settings=SpatialSettings,
    required_inputs=("signatures", "slide_files.0"),
)
