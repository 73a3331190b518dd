"""The enumerations of the model. A text member equals the word in a deployment file or payload."""

import enum


class _Word(str, enum.Enum):
    def __str__(self) -> str:
        return str(self.value)


class Planes(_Word):
    Read = "read"
    Write = "write"
    State = "state"
    Query = "query"
    Debug = "debug"


class Layers(_Word):
    Raw = "raw"
    Logical = "logical"
    Shadow = "shadow"
    Bulk = "bulk"
    Internal = "internal"
    Ephemeral = "ephemeral"


class Variants(_Word):
    Meta = "meta"
    Payload = "payload"
    Request = "request"
    Desired = "desired"
    Reported = "reported"
    Effective = "effective"
    Ack = "ack"
    State = "state"
    QueryRequest = "query_request"
    QueryResponse = "query_response"
    Event = "event"
    Health = "health"


class MailboxDeliveries(_Word):
    MpscSerial = "mpsc_serial"
    MpmcUnique = "mpmc_unique"
    MpmcReplicated = "mpmc_replicated"
    KeyAffine = "key_affine"


class MailboxOrdering(_Word):
    Fifo = "fifo"
    PriorityStable = "priority_stable"
    WeightedFair = "weighted_fair"
    RoundRobinByProducer = "round_robin_by_producer"
    KeyedFifo = "keyed_fifo"
    LatestOnly = "latest_only"
    Unordered = "unordered"


class Overflow(_Word):
    Block = "block"
    DropOldest = "drop_oldest"
    DropNewest = "drop_newest"
    CoalesceLatest = "coalesce_latest"
    DeadlineDrop = "deadline_drop"
    SpillToStore = "spill_to_store"
    RejectWrite = "reject_write"


class LaneRef(_Word):
    """An ordered way between nodes, with credits of its own."""

    Control = "control"
    Metadata = "metadata"
    Payload = "payload"
    Debug = "debug"


CreditLanes = LaneRef


class ProducerKinds(enum.IntEnum):
    Unknown = 0
    Device = 1
    FirmwareAgent = 2
    Transform = 3
    ControlLoop = 4
    Mailbox = 5
    QueryService = 6
    Application = 7
    Bridge = 8
    Reconciler = 9
    LifecycleService = 10

    @classmethod
    def _missing_(cls, value: object) -> "ProducerKinds":
        return cls.Unknown


class LifecycleTargets(_Word):
    Detached = "detached"
    Discoverable = "discoverable"
    Connected = "connected"
    Quiesced = "quiesced"


class LifecycleStates(_Word):
    Absent = "absent"
    Discovering = "discovering"
    Connecting = "connecting"
    Connected = "connected"
    BackingOff = "backing_off"
    Disconnected = "disconnected"
    Failed = "failed"
    Quiesced = "quiesced"


class RetryModes(_Word):
    None_ = "none"
    Immediate = "immediate"
    FixedBackoff = "fixed_backoff"
    ExponentialBackoff = "exponential_backoff"
    ManualOnly = "manual_only"


class Types(enum.IntEnum):
    """Of a field. The numbers are those of the wire."""

    Bool = 1
    I32 = 2
    I64 = 3
    U32 = 4
    U64 = 5
    F32 = 6
    F64 = 7
    String = 8
    Bytes = 9


class Taints(enum.IntFlag):
    """What has happened to a record. Those of its inputs are joined with `|`."""

    NONE = 0
    TIME_ESTIMATED = 1 << 0
    TIME_REPAIRED = 1 << 1
    TIME_PROCESSING = 1 << 2
    TIME_UNKNOWN = 1 << 3
    ORDER_KEYED = 1 << 8
    ORDER_RESEQUENCED = 1 << 9
    ORDER_POSSIBLY_OUT_OF_ORDER = 1 << 10
    DELIVERY_SAMPLED = 1 << 16
    DELIVERY_COALESCED = 1 << 17
    DELIVERY_DROPPED = 1 << 18
    DELIVERY_DUPLICATED = 1 << 19
    DET_SEEDED_ENTROPY = 1 << 24
    DET_PROCESSING_CLOCK = 1 << 25
    DET_EXTERNAL_LOOKUP = 1 << 26
    DET_NONREPLAYABLE = 1 << 27
    SCHED_GATED = 1 << 32
    SCHED_EXPIRED = 1 << 33
    TRUST_UNVERIFIED = 1 << 40
    TRUST_TAMPER_SUSPECT = 1 << 41
    COHERENCE_WRITE_PENDING = 1 << 48
    COHERENCE_ECHO_UNMATCHED = 1 << 49
    COHERENCE_STALE_REPORTED = 1 << 50
