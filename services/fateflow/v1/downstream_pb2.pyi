from fateflow.v1 import files_pb2 as _files_pb2
from fateflow.v1 import jobs_pb2 as _jobs_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DownstreamServiceRunRequest(_message.Message):
    __slots__ = ("velocity", "posterior", "settings", "tfs", "gene_sets", "orthologues", "risk_genes", "motifs", "probound", "fasta", "gtf")
    VELOCITY_FIELD_NUMBER: _ClassVar[int]
    POSTERIOR_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    TFS_FIELD_NUMBER: _ClassVar[int]
    GENE_SETS_FIELD_NUMBER: _ClassVar[int]
    ORTHOLOGUES_FIELD_NUMBER: _ClassVar[int]
    RISK_GENES_FIELD_NUMBER: _ClassVar[int]
    MOTIFS_FIELD_NUMBER: _ClassVar[int]
    PROBOUND_FIELD_NUMBER: _ClassVar[int]
    FASTA_FIELD_NUMBER: _ClassVar[int]
    GTF_FIELD_NUMBER: _ClassVar[int]
    velocity: _files_pb2.File
    posterior: _files_pb2.File
    settings: DownstreamSettings
    tfs: _files_pb2.File
    gene_sets: _containers.RepeatedCompositeFieldContainer[_files_pb2.File]
    orthologues: _files_pb2.File
    risk_genes: _containers.RepeatedCompositeFieldContainer[_files_pb2.File]
    motifs: _containers.RepeatedCompositeFieldContainer[_files_pb2.File]
    probound: _containers.RepeatedCompositeFieldContainer[_files_pb2.File]
    fasta: _files_pb2.File
    gtf: _files_pb2.File
    def __init__(self, velocity: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., posterior: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., settings: _Optional[_Union[DownstreamSettings, _Mapping]] = ..., tfs: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., gene_sets: _Optional[_Iterable[_Union[_files_pb2.File, _Mapping]]] = ..., orthologues: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., risk_genes: _Optional[_Iterable[_Union[_files_pb2.File, _Mapping]]] = ..., motifs: _Optional[_Iterable[_Union[_files_pb2.File, _Mapping]]] = ..., probound: _Optional[_Iterable[_Union[_files_pb2.File, _Mapping]]] = ..., fasta: _Optional[_Union[_files_pb2.File, _Mapping]] = ..., gtf: _Optional[_Union[_files_pb2.File, _Mapping]] = ...) -> None: ...

class DownstreamServiceRunResponse(_message.Message):
    __slots__ = ("event",)
    EVENT_FIELD_NUMBER: _ClassVar[int]
    event: _jobs_pb2.JobEvent
    def __init__(self, event: _Optional[_Union[_jobs_pb2.JobEvent, _Mapping]] = ...) -> None: ...

class DownstreamSettings(_message.Message):
    __slots__ = ("seed", "threads", "draws", "graph", "basis", "transitions", "cbdir_neighbours", "end_states", "age_key", "condition_key", "replicate_key", "control", "plot_genes", "mofa", "phase_genes")
    SEED_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    DRAWS_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    BASIS_FIELD_NUMBER: _ClassVar[int]
    TRANSITIONS_FIELD_NUMBER: _ClassVar[int]
    CBDIR_NEIGHBOURS_FIELD_NUMBER: _ClassVar[int]
    END_STATES_FIELD_NUMBER: _ClassVar[int]
    AGE_KEY_FIELD_NUMBER: _ClassVar[int]
    CONDITION_KEY_FIELD_NUMBER: _ClassVar[int]
    REPLICATE_KEY_FIELD_NUMBER: _ClassVar[int]
    CONTROL_FIELD_NUMBER: _ClassVar[int]
    PLOT_GENES_FIELD_NUMBER: _ClassVar[int]
    MOFA_FIELD_NUMBER: _ClassVar[int]
    PHASE_GENES_FIELD_NUMBER: _ClassVar[int]
    seed: int
    threads: int
    draws: int
    graph: str
    basis: str
    transitions: _containers.RepeatedScalarFieldContainer[str]
    cbdir_neighbours: int
    end_states: _containers.RepeatedScalarFieldContainer[str]
    age_key: str
    condition_key: str
    replicate_key: str
    control: str
    plot_genes: _containers.RepeatedScalarFieldContainer[str]
    mofa: bool
    phase_genes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, seed: _Optional[int] = ..., threads: _Optional[int] = ..., draws: _Optional[int] = ..., graph: _Optional[str] = ..., basis: _Optional[str] = ..., transitions: _Optional[_Iterable[str]] = ..., cbdir_neighbours: _Optional[int] = ..., end_states: _Optional[_Iterable[str]] = ..., age_key: _Optional[str] = ..., condition_key: _Optional[str] = ..., replicate_key: _Optional[str] = ..., control: _Optional[str] = ..., plot_genes: _Optional[_Iterable[str]] = ..., mofa: _Optional[bool] = ..., phase_genes: _Optional[_Iterable[str]] = ...) -> None: ...
