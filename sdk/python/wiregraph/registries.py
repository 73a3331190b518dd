"""The built-in objects of RFC Appendix E. Modules of `wiregraph gen python` pass them on."""

from datetime import timedelta

from .control import Tick
from .enums import (CreditLanes, Layers, LifecycleStates, LifecycleTargets, MailboxDeliveries,
                    MailboxOrdering, Overflow, Planes, RetryModes, Variants)
from .mailboxes import MailboxSpec
from .queries import Query
from .schemas import LifecycleIntent, RetryPolicy

__all__ = ["ClockPorts", "CreditLanes", "Layers", "LifecycleIntents", "LifecycleStates",
           "LifecycleTargets", "MailboxDeliveries", "MailboxOrdering", "Mailboxes", "Overflow",
           "Planes", "Queries", "RetryModes", "RetryPolicies", "Variants"]


class Mailboxes:
    class Priority:
        ControlLane = MailboxSpec("control_lane", MailboxDeliveries.MpscSerial,
                                  MailboxOrdering.PriorityStable, lane=CreditLanes.Control)

    class Work:
        UniquePerMessage = MailboxSpec("work", MailboxDeliveries.MpmcUnique,
                                       MailboxOrdering.WeightedFair, lane=CreditLanes.Control)


class LifecycleIntents:
    Detached = LifecycleIntent(LifecycleTargets.Detached)
    Discoverable = LifecycleIntent(LifecycleTargets.Discoverable)
    Connected = LifecycleIntent(LifecycleTargets.Connected)
    Quiesced = LifecycleIntent(LifecycleTargets.Quiesced)


class RetryPolicies:
    Never = RetryPolicy(RetryModes.None_)
    Manual = RetryPolicy(RetryModes.ManualOnly)
    EverySecond = RetryPolicy(RetryModes.FixedBackoff, timedelta(seconds=1))
    ExponentialFast = RetryPolicy(RetryModes.ExponentialBackoff, timedelta(milliseconds=50),
                                  timedelta(seconds=2), jitter=0.2)
    ExponentialSlow = RetryPolicy(RetryModes.ExponentialBackoff, timedelta(seconds=1),
                                  timedelta(minutes=1), jitter=0.2)


class ClockPorts:
    class Control:
        Hz1 = Tick(timedelta(seconds=1))
        Hz10 = Tick(timedelta(milliseconds=100))
        Hz50 = Tick(timedelta(milliseconds=20))
        Hz100 = Tick(timedelta(milliseconds=10))


class Queries:
    """Narrow one with its methods, as `Queries.Latest.of(port)`."""

    class Catalog:
        AllVisibleRoutes = Query("catalog")

    Members = Query("members")
    Describe = Query("describe_route")
    Topology = Query("topology")
    Latest = Query("latest")
    Watch = Query("watch")
    Replay = Query("replay")
    Trace = Query("trace")
    Watermarks = Query("watermarks")
    Buffers = Query("buffers")
    Credits = Query("credits")
    Shadow = Query("shadow")
    Subscribers = Query("subscribers")
    Writers = Query("writers")
    Taints = Query("taints")
    Validate = Query("validate_graph")
    Explain = Query("explain")
    Payload = Query("payload")
    Audit = Query("audit")
    Stats = Query("stats")
    Counters = Query("counters")
    Gaps = Query("gaps")
    Why = Query("why")
