from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Signed(_message.Message):
    __slots__ = ("cloud", "body", "signature")
    CLOUD_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    cloud: int
    body: bytes
    signature: bytes
    def __init__(self, cloud: _Optional[int] = ..., body: _Optional[bytes] = ..., signature: _Optional[bytes] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("root", "read", "files", "counters", "error", "place", "length", "form", "final", "ranks")
    ROOT_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    COUNTERS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    FORM_FIELD_NUMBER: _ClassVar[int]
    FINAL_FIELD_NUMBER: _ClassVar[int]
    RANKS_FIELD_NUMBER: _ClassVar[int]
    root: bytes
    read: bytes
    files: _containers.RepeatedCompositeFieldContainer[File]
    counters: str
    error: str
    place: str
    length: int
    form: bytes
    final: bool
    ranks: bytes
    def __init__(self, root: _Optional[bytes] = ..., read: _Optional[bytes] = ..., files: _Optional[_Iterable[_Union[File, _Mapping]]] = ..., counters: _Optional[str] = ..., error: _Optional[str] = ..., place: _Optional[str] = ..., length: _Optional[int] = ..., form: _Optional[bytes] = ..., final: _Optional[bool] = ..., ranks: _Optional[bytes] = ...) -> None: ...

class File(_message.Message):
    __slots__ = ("name", "length", "sha256")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    name: str
    length: int
    sha256: bytes
    def __init__(self, name: _Optional[str] = ..., length: _Optional[int] = ..., sha256: _Optional[bytes] = ...) -> None: ...

class Vote(_message.Message):
    __slots__ = ("task", "input", "incarnation", "launch", "attempt", "host", "outcome", "seconds", "detail")
    TASK_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    LAUNCH_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    task: int
    input: bytes
    incarnation: int
    launch: int
    attempt: int
    host: str
    outcome: bytes
    seconds: float
    detail: str
    def __init__(self, task: _Optional[int] = ..., input: _Optional[bytes] = ..., incarnation: _Optional[int] = ..., launch: _Optional[int] = ..., attempt: _Optional[int] = ..., host: _Optional[str] = ..., outcome: _Optional[bytes] = ..., seconds: _Optional[float] = ..., detail: _Optional[str] = ...) -> None: ...

class Bundle(_message.Message):
    __slots__ = ("votes",)
    VOTES_FIELD_NUMBER: _ClassVar[int]
    votes: _containers.RepeatedCompositeFieldContainer[Signed]
    def __init__(self, votes: _Optional[_Iterable[_Union[Signed, _Mapping]]] = ...) -> None: ...

class Beacon(_message.Message):
    __slots__ = ("launch", "incarnation", "counter", "address", "state", "reason", "platform")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        WORKING: _ClassVar[Beacon.State]
        RETIRED: _ClassVar[Beacon.State]
        DONE: _ClassVar[Beacon.State]
    WORKING: Beacon.State
    RETIRED: Beacon.State
    DONE: Beacon.State
    LAUNCH_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    PLATFORM_FIELD_NUMBER: _ClassVar[int]
    launch: int
    incarnation: int
    counter: int
    address: str
    state: Beacon.State
    reason: str
    platform: str
    def __init__(self, launch: _Optional[int] = ..., incarnation: _Optional[int] = ..., counter: _Optional[int] = ..., address: _Optional[str] = ..., state: _Optional[_Union[Beacon.State, str]] = ..., reason: _Optional[str] = ..., platform: _Optional[str] = ...) -> None: ...

class GossipRequest(_message.Message):
    __slots__ = ("beacon", "incarnation", "seen")
    BEACON_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    beacon: Signed
    incarnation: int
    seen: int
    def __init__(self, beacon: _Optional[_Union[Signed, _Mapping]] = ..., incarnation: _Optional[int] = ..., seen: _Optional[int] = ...) -> None: ...

class News(_message.Message):
    __slots__ = ("beacons", "bundles", "incarnation", "seen")
    BEACONS_FIELD_NUMBER: _ClassVar[int]
    BUNDLES_FIELD_NUMBER: _ClassVar[int]
    INCARNATION_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    beacons: _containers.RepeatedCompositeFieldContainer[Signed]
    bundles: _containers.RepeatedCompositeFieldContainer[Bundle]
    incarnation: int
    seen: int
    def __init__(self, beacons: _Optional[_Iterable[_Union[Signed, _Mapping]]] = ..., bundles: _Optional[_Iterable[_Union[Bundle, _Mapping]]] = ..., incarnation: _Optional[int] = ..., seen: _Optional[int] = ...) -> None: ...

class Saved(_message.Message):
    __slots__ = ("bundles", "beacons")
    BUNDLES_FIELD_NUMBER: _ClassVar[int]
    BEACONS_FIELD_NUMBER: _ClassVar[int]
    bundles: _containers.RepeatedCompositeFieldContainer[Bundle]
    beacons: _containers.RepeatedCompositeFieldContainer[Signed]
    def __init__(self, bundles: _Optional[_Iterable[_Union[Bundle, _Mapping]]] = ..., beacons: _Optional[_Iterable[_Union[Signed, _Mapping]]] = ...) -> None: ...
