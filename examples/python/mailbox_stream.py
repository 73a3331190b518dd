"""RFC C.2: a mailbox between two routes."""

from ports import Event, Ports
from wiregraph import Graph, Mailbox, Mailboxes, Start

with Graph() as graph:
    mailbox: Mailbox[Event] = graph.mailbox(
        Mailboxes.Priority.ControlLane,
    )

    graph.connect(Ports.Read.Logical.ControlEvents.V1, mailbox)
    graph.connect(mailbox, Ports.Write.Internal.ControlWorkerInbox.V1)

    # The explicit forms mean the same, so they change nothing.
    graph.connect(Ports.Read.Logical.ControlEvents.V1, mailbox.ingress)
    installed = graph.connect(mailbox.egress, Ports.Write.Internal.ControlWorkerInbox.V1)

    for n in range(3):
        graph.write(Ports.Read.Logical.ControlEvents.V1, Event(n))
    with graph.read(Ports.Write.Internal.ControlWorkerInbox.V1, Start.First).open().subscribe() \
            as inbox:
        print("the worker got", [next(inbox).value.n for _ in range(3)])
    installed.remove()
