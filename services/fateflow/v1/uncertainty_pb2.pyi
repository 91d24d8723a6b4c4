from fateflow.v1 import files_pb2 as _files_pb2
from fateflow.v1 import jobs_pb2 as _jobs_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class UncertaintyServiceRunRequest(_message.Message):
    __slots__ = ("expression", "settings", "velocity", "string_links", "string_info")
    EXPRESSION_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    VELOCITY_FIELD_NUMBER: _ClassVar[int]
    STRING_LINKS_FIELD_NUMBER: _ClassVar[int]
    STRING_INFO_FIELD_NUMBER: _ClassVar[int]
    expression: _files_pb2.File
    settings: UncertaintySettings
    velocity: _files_pb2.File
    string_links: _files_pb2.File
    string_info: _files_pb2.File
    def __init__(self, expression: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., settings: _Optional[_Union[UncertaintySettings, _Mapping]] = ..., velocity: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., string_links: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., string_info: _Optional[_Union[_files_pb2.File, _Mapping]] = ...) -> None: ...

class UncertaintyServiceRunResponse(_message.Message):
    __slots__ = ("event",)
    EVENT_FIELD_NUMBER: _ClassVar[int]
    event: _jobs_pb2.JobEvent
    def __init__(self, event: _Optional[_Union[_jobs_pb2.JobEvent, _Mapping]] = ...) -> None: ...

class UncertaintySettings(_message.Message):
    __slots__ = ("seed", "threads", "data_type", "skip_type_check", "layer", "sheet", "genes_in_rows", "ignore", "time_key", "root", "root_cell", "early_marker", "late_marker", "cluster_key", "clusters", "clustering", "clustering_runs", "clustering_seeds", "edge", "max_silent_per_cell", "max_silent_per_gene", "top_genes", "dropout", "threshold_sds", "threshold_scope", "embedding", "ignore_fit_edges", "ct_limit")
    SEED_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    SKIP_TYPE_CHECK_FIELD_NUMBER: _ClassVar[int]
    LAYER_FIELD_NUMBER: _ClassVar[int]
    SHEET_FIELD_NUMBER: _ClassVar[int]
    GENES_IN_ROWS_FIELD_NUMBER: _ClassVar[int]
    IGNORE_FIELD_NUMBER: _ClassVar[int]
    TIME_KEY_FIELD_NUMBER: _ClassVar[int]
    ROOT_FIELD_NUMBER: _ClassVar[int]
    ROOT_CELL_FIELD_NUMBER: _ClassVar[int]
    EARLY_MARKER_FIELD_NUMBER: _ClassVar[int]
    LATE_MARKER_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_KEY_FIELD_NUMBER: _ClassVar[int]
    CLUSTERS_FIELD_NUMBER: _ClassVar[int]
    CLUSTERING_FIELD_NUMBER: _ClassVar[int]
    CLUSTERING_RUNS_FIELD_NUMBER: _ClassVar[int]
    CLUSTERING_SEEDS_FIELD_NUMBER: _ClassVar[int]
    EDGE_FIELD_NUMBER: _ClassVar[int]
    MAX_SILENT_PER_CELL_FIELD_NUMBER: _ClassVar[int]
    MAX_SILENT_PER_GENE_FIELD_NUMBER: _ClassVar[int]
    TOP_GENES_FIELD_NUMBER: _ClassVar[int]
    DROPOUT_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_SDS_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_SCOPE_FIELD_NUMBER: _ClassVar[int]
    EMBEDDING_FIELD_NUMBER: _ClassVar[int]
    IGNORE_FIT_EDGES_FIELD_NUMBER: _ClassVar[int]
    CT_LIMIT_FIELD_NUMBER: _ClassVar[int]
    seed: int
    threads: int
    data_type: str
    skip_type_check: bool
    layer: str
    sheet: str
    genes_in_rows: bool
    ignore: _containers.RepeatedScalarFieldContainer[str]
    time_key: str
    root: str
    root_cell: str
    early_marker: str
    late_marker: str
    cluster_key: str
    clusters: int
    clustering: str
    clustering_runs: int
    clustering_seeds: int
    edge: _containers.RepeatedScalarFieldContainer[str]
    max_silent_per_cell: float
    max_silent_per_gene: float
    top_genes: float
    dropout: str
    threshold_sds: float
    threshold_scope: str
    embedding: str
    ignore_fit_edges: bool
    ct_limit: float
    def __init__(self, seed: _Optional[int] = ..., threads: _Optional[int] = ..., data_type: _Optional[str] = ..., skip_type_check: _Optional[bool] = ..., layer: _Optional[str] = ..., sheet: _Optional[str] = ..., genes_in_rows: _Optional[bool] = ..., ignore: _Optional[_Iterable[str]] = ..., time_key: _Optional[str] = ..., root: _Optional[str] = ..., root_cell: _Optional[str] = ..., early_marker: _Optional[str] = ..., late_marker: _Optional[str] = ..., cluster_key: _Optional[str] = ..., clusters: _Optional[int] = ..., clustering: _Optional[str] = ..., clustering_runs: _Optional[int] = ..., clustering_seeds: _Optional[int] = ..., edge: _Optional[_Iterable[str]] = ..., max_silent_per_cell: _Optional[float] = ..., max_silent_per_gene: _Optional[float] = ..., top_genes: _Optional[float] = ..., dropout: _Optional[str] = ..., threshold_sds: _Optional[float] = ..., threshold_scope: _Optional[str] = ..., embedding: _Optional[str] = ..., ignore_fit_edges: _Optional[bool] = ..., ct_limit: _Optional[float] = ...) -> None: ...
