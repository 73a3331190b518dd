"""A Python function in a pipeline, behind a mailbox."""

from ports import Event, Ports
from wiregraph import Graph, MailboxDeliveries, MailboxSpec, Start, apply, filter_by


def square(event: Event) -> Event:
    return Event(event.n ** 2)


with Graph() as graph:
    graph.read(Ports.Read.Logical.OverrideEvents.V1).open().pipe(filter_by("n < 100")).pipe(
        apply(square, behind=MailboxSpec("squares", MailboxDeliveries.MpscSerial),
              into=Ports.Read.Logical.Squares.V1))

    graph.write(Ports.Read.Logical.OverrideEvents.V1, Event(12))
    for result in graph.read(Ports.Read.Logical.Squares.V1, Start.First).open():
        print(f"Python made {result.value.n}, tainted {result.taints.name}")
        break
