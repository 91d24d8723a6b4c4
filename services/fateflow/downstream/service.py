"""The downstream analyses, as the shared gRPC layer sees them."""

from fateflow.rpc.service import Service
from fateflow.settings.downstream import DownstreamSettings
from fateflow.v1 import downstream_pb2

SERVICE = Service(
    name="downstream",
    run=downstream_pb2.DESCRIPTOR.services_by_name["DownstreamService"].methods_by_name["Run"],
    settings=DownstreamSettings,
    required_inputs=("velocity", "posterior"),
)
