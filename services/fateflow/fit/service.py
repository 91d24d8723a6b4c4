"""The fit, as the shared gRPC layer sees it."""

from fateflow.rpc.service import Service
from fateflow.settings.fit import FitSettings
from fateflow.v1 import fit_pb2

SERVICE = Service(
    name="fit",
    run=fit_pb2.DESCRIPTOR.services_by_name["FitService"].methods_by_name["Run"],
    settings=FitSettings,
    required_inputs=("counts",),
)
