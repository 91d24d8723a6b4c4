"""The uncertainty analysis, as the shared gRPC layer sees it."""

from fateflow.rpc.service import Service
from fateflow.settings.uncertainty import UncertaintySettings
from fateflow.v1 import uncertainty_pb2

SERVICE = Service(
    name="uncertainty",
    run=uncertainty_pb2.DESCRIPTOR.services_by_name["UncertaintyService"].methods_by_name["Run"],
    settings=UncertaintySettings,
    required_inputs=("expression",),
)
