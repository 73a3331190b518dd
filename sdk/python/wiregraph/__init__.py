"""A typed client for WireGraph. Begin with `Graph`, and the ports of `wiregraph gen python`."""

import pkgutil

from .control import ControlLoop, Pid, Tick
from .enums import (CreditLanes, LaneRef, Layers, LifecycleStates, LifecycleTargets,
                    MailboxDeliveries, MailboxOrdering, Overflow, Planes, ProducerKinds, RetryModes,
                    Taints, Types, Variants)
from .errors import (Conflict, Denied, Error, Gone, Incomplete, Invalid, NotFound, Timeout,
                     Unavailable)
from .graph import Binding, Graph, Readable, StateView
from .identities import ClockDomainRef, PayloadRef, ProducerRef, RuntimeRef
from .installing import Installed
from .mailboxes import Letter, Mailbox, MailboxRef, MailboxSpec, WorkerGroup
from .operators import (JoinSpec, Operator, Reshape, WindowSpec, debounce, ewma, filter_by, map_to,
                        sample, set_fields, throttle, window)
from .ports import (NamespaceRef, OpenPort, PortRef, ReadablePort, RequestPort, RouteRef, StatePort,
                    WritablePort, WriteBinding)
from .queries import Query, Response
from .records import Bookmark, ClosedEnvelope, Gap, OpenedEnvelope, PortDescriptor, Start
from .registries import ClockPorts, LifecycleIntents, Mailboxes, Queries, RetryPolicies
from .schemas import (Field, LifecycleIntent, LifecycleObservation, RetryPolicy, Row, Schema,
                      Schemas, WriteAck, schema_of)
from .streams import MetaStream, Stream, join, materialize, open_payload
from .workers import Worker, apply
from .writing import WriteIntent, Writer, WriteTicket

# Stubs that protoc makes of the .proto files are in the package wiregraph.v1, wherever they lie.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "Binding", "Bookmark", "ClockDomainRef", "ClockPorts", "ClosedEnvelope", "Conflict",
    "ControlLoop", "CreditLanes", "Denied", "Error", "Field", "Gap", "Gone", "Graph", "Incomplete",
    "Installed", "Invalid", "JoinSpec", "LaneRef", "Layers", "Letter", "LifecycleIntent",
    "LifecycleIntents", "LifecycleObservation", "LifecycleStates", "LifecycleTargets", "Mailbox",
    "MailboxDeliveries", "MailboxOrdering", "MailboxRef", "MailboxSpec", "Mailboxes", "MetaStream",
    "NamespaceRef", "NotFound", "OpenPort", "OpenedEnvelope", "Operator", "Overflow", "PayloadRef",
    "Pid", "Planes", "PortDescriptor", "PortRef", "ProducerKinds", "ProducerRef", "Queries",
    "Query", "Readable", "ReadablePort", "RequestPort", "Reshape", "Response", "RetryModes",
    "RetryPolicies", "RetryPolicy", "RouteRef", "Row", "RuntimeRef", "Schema", "Schemas", "Start",
    "StatePort", "StateView", "Stream", "Taints", "Tick", "Timeout", "Types", "Unavailable",
    "Variants", "WindowSpec", "Worker", "WorkerGroup", "WritablePort", "WriteAck", "WriteBinding",
    "WriteIntent", "WriteTicket", "Writer", "apply", "debounce", "ewma", "filter_by", "join",
    "map_to", "materialize", "open_payload", "sample", "schema_of", "set_fields", "throttle",
    "window",
]
