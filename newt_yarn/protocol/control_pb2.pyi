from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Blob(_message.Message):
    __slots__ = ("name", "length", "digest")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    name: str
    length: int
    digest: str
    def __init__(self, name: _Optional[str] = ..., length: _Optional[int] = ..., digest: _Optional[str] = ...) -> None: ...

class Shard(_message.Message):
    __slots__ = ("state", "constants", "records", "finished", "counters", "summary", "preview")
    STATE_FIELD_NUMBER: _ClassVar[int]
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    FINISHED_FIELD_NUMBER: _ClassVar[int]
    COUNTERS_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    PREVIEW_FIELD_NUMBER: _ClassVar[int]
    state: Blob
    constants: _containers.RepeatedCompositeFieldContainer[Blob]
    records: Blob
    finished: bool
    counters: str
    summary: str
    preview: str
    def __init__(self, state: _Optional[_Union[Blob, _Mapping]] = ..., constants: _Optional[_Iterable[_Union[Blob, _Mapping]]] = ..., records: _Optional[_Union[Blob, _Mapping]] = ..., finished: _Optional[bool] = ..., counters: _Optional[str] = ..., summary: _Optional[str] = ..., preview: _Optional[str] = ...) -> None: ...

class Manifest(_message.Message):
    __slots__ = ("number", "superstep", "code", "shards", "launch", "computing_since", "checkpoints")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    SUPERSTEP_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    LAUNCH_FIELD_NUMBER: _ClassVar[int]
    COMPUTING_SINCE_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    number: int
    superstep: int
    code: str
    shards: _containers.RepeatedCompositeFieldContainer[Shard]
    launch: int
    computing_since: float
    checkpoints: int
    def __init__(self, number: _Optional[int] = ..., superstep: _Optional[int] = ..., code: _Optional[str] = ..., shards: _Optional[_Iterable[_Union[Shard, _Mapping]]] = ..., launch: _Optional[int] = ..., computing_since: _Optional[float] = ..., checkpoints: _Optional[int] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("epoch", "joined", "heartbeat", "printed", "prepared", "resumed", "failed", "shard_hashed", "shard_written", "progressed", "offered", "task_ended")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    JOINED_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    PRINTED_FIELD_NUMBER: _ClassVar[int]
    PREPARED_FIELD_NUMBER: _ClassVar[int]
    RESUMED_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    SHARD_HASHED_FIELD_NUMBER: _ClassVar[int]
    SHARD_WRITTEN_FIELD_NUMBER: _ClassVar[int]
    PROGRESSED_FIELD_NUMBER: _ClassVar[int]
    OFFERED_FIELD_NUMBER: _ClassVar[int]
    TASK_ENDED_FIELD_NUMBER: _ClassVar[int]
    epoch: str
    joined: Joined
    heartbeat: Heartbeat
    printed: Printed
    prepared: Prepared
    resumed: Empty
    failed: Failed
    shard_hashed: ShardHashed
    shard_written: ShardWritten
    progressed: Progressed
    offered: Offered
    task_ended: TaskEnded
    def __init__(self, epoch: _Optional[str] = ..., joined: _Optional[_Union[Joined, _Mapping]] = ..., heartbeat: _Optional[_Union[Heartbeat, _Mapping]] = ..., printed: _Optional[_Union[Printed, _Mapping]] = ..., prepared: _Optional[_Union[Prepared, _Mapping]] = ..., resumed: _Optional[_Union[Empty, _Mapping]] = ..., failed: _Optional[_Union[Failed, _Mapping]] = ..., shard_hashed: _Optional[_Union[ShardHashed, _Mapping]] = ..., shard_written: _Optional[_Union[ShardWritten, _Mapping]] = ..., progressed: _Optional[_Union[Progressed, _Mapping]] = ..., offered: _Optional[_Union[Offered, _Mapping]] = ..., task_ended: _Optional[_Union[TaskEnded, _Mapping]] = ...) -> None: ...

class Joined(_message.Message):
    __slots__ = ("container", "host", "pid", "address")
    CONTAINER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    container: str
    host: str
    pid: int
    address: str
    def __init__(self, container: _Optional[str] = ..., host: _Optional[str] = ..., pid: _Optional[int] = ..., address: _Optional[str] = ...) -> None: ...

class Heartbeat(_message.Message):
    __slots__ = ("superstep", "computing_s", "watched_s", "busy_s")
    SUPERSTEP_FIELD_NUMBER: _ClassVar[int]
    COMPUTING_S_FIELD_NUMBER: _ClassVar[int]
    WATCHED_S_FIELD_NUMBER: _ClassVar[int]
    BUSY_S_FIELD_NUMBER: _ClassVar[int]
    superstep: int
    computing_s: float
    watched_s: float
    busy_s: float
    def __init__(self, superstep: _Optional[int] = ..., computing_s: _Optional[float] = ..., watched_s: _Optional[float] = ..., busy_s: _Optional[float] = ...) -> None: ...

class Printed(_message.Message):
    __slots__ = ("source", "stderr", "lines")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    source: str
    stderr: bool
    lines: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, source: _Optional[str] = ..., stderr: _Optional[bool] = ..., lines: _Optional[_Iterable[str]] = ...) -> None: ...

class Prepared(_message.Message):
    __slots__ = ("address", "pid", "machine")
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    address: str
    pid: int
    machine: str
    def __init__(self, address: _Optional[str] = ..., pid: _Optional[int] = ..., machine: _Optional[str] = ...) -> None: ...

class Failed(_message.Message):
    __slots__ = ("cause", "message", "place", "peer")
    class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        RAISED: _ClassVar[Failed.Cause]
        BAD_INPUT: _ClassVar[Failed.Cause]
        DIED: _ClassVar[Failed.Cause]
        LINK_BROKE: _ClassVar[Failed.Cause]
        STORAGE: _ClassVar[Failed.Cause]
        BAD_SHARD: _ClassVar[Failed.Cause]
        UNREAD_SHARD: _ClassVar[Failed.Cause]
        FROZE: _ClassVar[Failed.Cause]
        UNSUPPORTED: _ClassVar[Failed.Cause]
        BAD_JOB: _ClassVar[Failed.Cause]
    RAISED: Failed.Cause
    BAD_INPUT: Failed.Cause
    DIED: Failed.Cause
    LINK_BROKE: Failed.Cause
    STORAGE: Failed.Cause
    BAD_SHARD: Failed.Cause
    UNREAD_SHARD: Failed.Cause
    FROZE: Failed.Cause
    UNSUPPORTED: Failed.Cause
    BAD_JOB: Failed.Cause
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    PEER_FIELD_NUMBER: _ClassVar[int]
    cause: Failed.Cause
    message: str
    place: str
    peer: int
    def __init__(self, cause: _Optional[_Union[Failed.Cause, str]] = ..., message: _Optional[str] = ..., place: _Optional[str] = ..., peer: _Optional[int] = ...) -> None: ...

class ShardHashed(_message.Message):
    __slots__ = ("cut", "superstep", "shard")
    CUT_FIELD_NUMBER: _ClassVar[int]
    SUPERSTEP_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    cut: int
    superstep: int
    shard: Shard
    def __init__(self, cut: _Optional[int] = ..., superstep: _Optional[int] = ..., shard: _Optional[_Union[Shard, _Mapping]] = ...) -> None: ...

class ShardWritten(_message.Message):
    __slots__ = ("cut", "error")
    CUT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    cut: int
    error: str
    def __init__(self, cut: _Optional[int] = ..., error: _Optional[str] = ...) -> None: ...

class Progressed(_message.Message):
    __slots__ = ("figures", "superstep")
    FIGURES_FIELD_NUMBER: _ClassVar[int]
    SUPERSTEP_FIELD_NUMBER: _ClassVar[int]
    figures: str
    superstep: int
    def __init__(self, figures: _Optional[str] = ..., superstep: _Optional[int] = ...) -> None: ...

class Offered(_message.Message):
    __slots__ = ("entries",)
    class EntriesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.ScalarMap[str, str]
    def __init__(self, entries: _Optional[_Mapping[str, str]] = ...) -> None: ...

class TaskEnded(_message.Message):
    __slots__ = ("outcome", "unavailable", "reason")
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    UNAVAILABLE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    outcome: bytes
    unavailable: _containers.RepeatedScalarFieldContainer[int]
    reason: str
    def __init__(self, outcome: _Optional[bytes] = ..., unavailable: _Optional[_Iterable[int]] = ..., reason: _Optional[str] = ...) -> None: ...

class Command(_message.Message):
    __slots__ = ("epoch", "welcome", "prepare", "start", "settle", "dump_stack", "share", "run", "sources")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    PREPARE_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    SETTLE_FIELD_NUMBER: _ClassVar[int]
    DUMP_STACK_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    epoch: str
    welcome: Empty
    prepare: Empty
    start: Start
    settle: Settle
    dump_stack: Empty
    share: Offered
    run: RunTask
    sources: Sources
    def __init__(self, epoch: _Optional[str] = ..., welcome: _Optional[_Union[Empty, _Mapping]] = ..., prepare: _Optional[_Union[Empty, _Mapping]] = ..., start: _Optional[_Union[Start, _Mapping]] = ..., settle: _Optional[_Union[Settle, _Mapping]] = ..., dump_stack: _Optional[_Union[Empty, _Mapping]] = ..., share: _Optional[_Union[Offered, _Mapping]] = ..., run: _Optional[_Union[RunTask, _Mapping]] = ..., sources: _Optional[_Union[Sources, _Mapping]] = ...) -> None: ...

class Start(_message.Message):
    __slots__ = ("rank", "attempt", "partners", "superstep", "shard", "world", "machines")
    class PartnersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: str
        def __init__(self, key: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...
    RANK_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    PARTNERS_FIELD_NUMBER: _ClassVar[int]
    SUPERSTEP_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    WORLD_FIELD_NUMBER: _ClassVar[int]
    MACHINES_FIELD_NUMBER: _ClassVar[int]
    rank: int
    attempt: int
    partners: _containers.ScalarMap[int, str]
    superstep: int
    shard: Shard
    world: str
    machines: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, rank: _Optional[int] = ..., attempt: _Optional[int] = ..., partners: _Optional[_Mapping[int, str]] = ..., superstep: _Optional[int] = ..., shard: _Optional[_Union[Shard, _Mapping]] = ..., world: _Optional[str] = ..., machines: _Optional[_Iterable[int]] = ...) -> None: ...

class Settle(_message.Message):
    __slots__ = ("committed",)
    COMMITTED_FIELD_NUMBER: _ClassVar[int]
    committed: bool
    def __init__(self, committed: _Optional[bool] = ...) -> None: ...

class RunTask(_message.Message):
    __slots__ = ("task", "attempt", "earlier", "name")
    TASK_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    EARLIER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    task: int
    attempt: int
    earlier: bytes
    name: str
    def __init__(self, task: _Optional[int] = ..., attempt: _Optional[int] = ..., earlier: _Optional[bytes] = ..., name: _Optional[str] = ...) -> None: ...

class Sources(_message.Message):
    __slots__ = ("sources",)
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    sources: _containers.RepeatedCompositeFieldContainer[MapSource]
    def __init__(self, sources: _Optional[_Iterable[_Union[MapSource, _Mapping]]] = ...) -> None: ...

class MapSource(_message.Message):
    __slots__ = ("task", "root", "address", "cloud", "length")
    TASK_FIELD_NUMBER: _ClassVar[int]
    ROOT_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    CLOUD_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    task: int
    root: bytes
    address: str
    cloud: int
    length: int
    def __init__(self, task: _Optional[int] = ..., root: _Optional[bytes] = ..., address: _Optional[str] = ..., cloud: _Optional[int] = ..., length: _Optional[int] = ...) -> None: ...

class FetchRequest(_message.Message):
    __slots__ = ("cloud", "partition", "roots", "file")
    CLOUD_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    ROOTS_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    cloud: int
    partition: int
    roots: _containers.RepeatedScalarFieldContainer[bytes]
    file: str
    def __init__(self, cloud: _Optional[int] = ..., partition: _Optional[int] = ..., roots: _Optional[_Iterable[bytes]] = ..., file: _Optional[str] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("slices",)
    SLICES_FIELD_NUMBER: _ClassVar[int]
    slices: _containers.RepeatedCompositeFieldContainer[Slice]
    def __init__(self, slices: _Optional[_Iterable[_Union[Slice, _Mapping]]] = ...) -> None: ...

class Slice(_message.Message):
    __slots__ = ("data", "end", "proof")
    DATA_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    PROOF_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    end: bool
    proof: bytes
    def __init__(self, data: _Optional[bytes] = ..., end: _Optional[bool] = ..., proof: _Optional[bytes] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("seen", "status_only")
    SEEN_FIELD_NUMBER: _ClassVar[int]
    STATUS_ONLY_FIELD_NUMBER: _ClassVar[int]
    seen: int
    status_only: bool
    def __init__(self, seen: _Optional[int] = ..., status_only: _Optional[bool] = ...) -> None: ...

class Update(_message.Message):
    __slots__ = ("status", "first", "entries")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    status: bytes
    first: int
    entries: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, status: _Optional[bytes] = ..., first: _Optional[int] = ..., entries: _Optional[_Iterable[bytes]] = ...) -> None: ...
