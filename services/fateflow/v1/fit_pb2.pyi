from fateflow.v1 import files_pb2 as _files_pb2
from fateflow.v1 import jobs_pb2 as _jobs_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FitServiceRunRequest(_message.Message):
    __slots__ = ("counts", "settings", "posterior", "placed")
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    POSTERIOR_FIELD_NUMBER: _ClassVar[int]
    PLACED_FIELD_NUMBER: _ClassVar[int]
    counts: _files_pb2.File
    settings: FitSettings
    posterior: _files_pb2.File
    placed: _containers.RepeatedCompositeFieldContainer[_files_pb2.File]
    def __init__(self, counts: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., settings: _Optional[_Union[FitSettings, _Mapping]] = ..., posterior: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., placed: _Optional[_Iterable[_Union[_files_pb2.File, _Mapping]]] = ...) -> None: ...

class FitServiceRunResponse(_message.Message):
    __slots__ = ("event",)
    EVENT_FIELD_NUMBER: _ClassVar[int]
    event: _jobs_pb2.JobEvent
    def __init__(self, event: _Optional[_Union[_jobs_pb2.JobEvent, _Mapping]] = ...) -> None: ...

class FitSettings(_message.Message):
    __slots__ = ("seed", "threads", "cluster_key", "batch_key", "root", "time_key", "modules", "genes", "min_shared_counts", "no_branches", "prior", "seeds", "max_steps", "device", "lineage", "use_rep", "sketch_cells", "all_layers", "train_only")
    SEED_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_KEY_FIELD_NUMBER: _ClassVar[int]
    BATCH_KEY_FIELD_NUMBER: _ClassVar[int]
    ROOT_FIELD_NUMBER: _ClassVar[int]
    TIME_KEY_FIELD_NUMBER: _ClassVar[int]
    MODULES_FIELD_NUMBER: _ClassVar[int]
    GENES_FIELD_NUMBER: _ClassVar[int]
    MIN_SHARED_COUNTS_FIELD_NUMBER: _ClassVar[int]
    NO_BRANCHES_FIELD_NUMBER: _ClassVar[int]
    PRIOR_FIELD_NUMBER: _ClassVar[int]
    SEEDS_FIELD_NUMBER: _ClassVar[int]
    MAX_STEPS_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    USE_REP_FIELD_NUMBER: _ClassVar[int]
    SKETCH_CELLS_FIELD_NUMBER: _ClassVar[int]
    ALL_LAYERS_FIELD_NUMBER: _ClassVar[int]
    TRAIN_ONLY_FIELD_NUMBER: _ClassVar[int]
    seed: int
    threads: int
    cluster_key: str
    batch_key: str
    root: _containers.RepeatedScalarFieldContainer[str]
    time_key: str
    modules: int
    genes: int
    min_shared_counts: int
    no_branches: bool
    prior: _containers.RepeatedScalarFieldContainer[str]
    seeds: int
    max_steps: int
    device: str
    lineage: _containers.RepeatedScalarFieldContainer[str]
    use_rep: str
    sketch_cells: int
    all_layers: bool
    train_only: bool
    def __init__(self, seed: _Optional[int] = ..., threads: _Optional[int] = ..., cluster_key: _Optional[str] = ..., batch_key: _Optional[str] = ..., root: _Optional[_Iterable[str]] = ..., time_key: _Optional[str] = ..., modules: _Optional[int] = ..., genes: _Optional[int] = ..., min_shared_counts: _Optional[int] = ..., no_branches: _Optional[bool] = ..., prior: _Optional[_Iterable[str]] = ..., seeds: _Optional[int] = ..., max_steps: _Optional[int] = ..., device: _Optional[str] = ..., lineage: _Optional[_Iterable[str]] = ..., use_rep: _Optional[str] = ..., sketch_cells: _Optional[int] = ..., all_layers: _Optional[bool] = ..., train_only: _Optional[bool] = ...) -> None: ...

class FitServiceProjectRequest(_message.Message):
    __slots__ = ("counts", "settings", "velocity", "posterior", "signatures", "summary")
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    VELOCITY_FIELD_NUMBER: _ClassVar[int]
    POSTERIOR_FIELD_NUMBER: _ClassVar[int]
    SIGNATURES_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    counts: _files_pb2.File
    settings: ProjectSettings
    velocity: _files_pb2.File
    posterior: _files_pb2.File
    signatures: _files_pb2.File
    summary: _files_pb2.File
    def __init__(self, counts: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., settings: _Optional[_Union[ProjectSettings, _Mapping]] = ..., velocity: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., posterior: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., signatures: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., summary: _Optional[_Union[_files_pb2.File, _Mapping]] = ...) -> None: ...

class FitServiceProjectResponse(_message.Message):
    __slots__ = ("event",)
    EVENT_FIELD_NUMBER: _ClassVar[int]
    event: _jobs_pb2.JobEvent
    def __init__(self, event: _Optional[_Union[_jobs_pb2.JobEvent, _Mapping]] = ...) -> None: ...

class ProjectSettings(_message.Message):
    __slots__ = ("seed", "threads", "cluster_key", "batch_key", "all_layers")
    SEED_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_KEY_FIELD_NUMBER: _ClassVar[int]
    BATCH_KEY_FIELD_NUMBER: _ClassVar[int]
    ALL_LAYERS_FIELD_NUMBER: _ClassVar[int]
    seed: int
    threads: int
    cluster_key: str
    batch_key: str
    all_layers: bool
    def __init__(self, seed: _Optional[int] = ..., threads: _Optional[int] = ..., cluster_key: _Optional[str] = ..., batch_key: _Optional[str] = ..., all_layers: _Optional[bool] = ...) -> None: ...

class FitServicePlaceRequest(_message.Message):
    __slots__ = ("counts", "settings", "posterior")
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    POSTERIOR_FIELD_NUMBER: _ClassVar[int]
    counts: _files_pb2.File
    settings: PlaceSettings
    posterior: _files_pb2.File
    def __init__(self, counts: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., settings: _Optional[_Union[PlaceSettings, _Mapping]] = ..., posterior: _Optional[_Union[_files_pb2.File, _Mapping]] = ...) -> None: ...

class FitServicePlaceResponse(_message.Message):
    __slots__ = ("event",)
    EVENT_FIELD_NUMBER: _ClassVar[int]
    event: _jobs_pb2.JobEvent
    def __init__(self, event: _Optional[_Union[_jobs_pb2.JobEvent, _Mapping]] = ...) -> None: ...

class PlaceSettings(_message.Message):
    __slots__ = ("seed", "threads", "shard", "shards")
    SEED_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    seed: int
    threads: int
    shard: int
    shards: int
    def __init__(self, seed: _Optional[int] = ..., threads: _Optional[int] = ..., shard: _Optional[int] = ..., shards: _Optional[int] = ...) -> None: ...
