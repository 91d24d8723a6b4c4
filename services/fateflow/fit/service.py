"""The fit, as the shared gRPC layer sees it."""

from fateflow.rpc.service import Service
from fateflow.settings.fit import FitSettings
from fateflow.settings.project import PlaceSettings, ProjectSettings
from fateflow.v1 import fit_pb2

CALLS = fit_pb2.DESCRIPTOR.services_by_name["FitService"].methods_by_name
SERVICE = Service(
    name="fit",
    run=CALLS["Run"],
    settings=FitSettings,
    required_inputs=("counts",),
    other_calls=(
        Service("fit", CALLS["Project"], ProjectSettings, ("counts", "velocity", "posterior", "signatures", "summary")),
        Service("fit", CALLS["Place"], PlaceSettings, ("counts", "posterior")),
    ),
)
