"""RFC C.3: two sources and two workers share a mailbox, and each event goes to one worker."""

import asyncio

from ports import Event, Ports
from profiles import WorkerGroups
from wiregraph import Graph, Mailbox, Mailboxes, ReadablePort, Start


async def worker(graph: Graph, inbox: ReadablePort[Event], done: asyncio.Queue[int]) -> None:
    async for event in graph.read(inbox, Start.First).open():
        if event.value.n >= 100:
            done.put_nowait(event.value.n)


async def main(graph: Graph) -> None:
    work: Mailbox[Event] = graph.mailbox(
        Mailboxes.Work.UniquePerMessage.with_consumers(WorkerGroups.Control),
    )

    graph.connect(Ports.Read.Logical.ControlEvents.V1, work)
    graph.connect(Ports.Read.Logical.OverrideEvents.V1, work)

    graph.connect(work, Ports.Write.Internal.ControlWorkerA.Inbox.V1)
    graph.connect(work, Ports.Write.Internal.ControlWorkerB.Inbox.V1)

    for n in range(100, 110):
        graph.write(Ports.Read.Logical.ControlEvents.V1).send(Event(n))
        graph.write(Ports.Read.Logical.OverrideEvents.V1).send(Event(n + 10))

    done: asyncio.Queue[int] = asyncio.Queue()
    workers = [asyncio.create_task(worker(graph, inbox, done))
               for inbox in (Ports.Write.Internal.ControlWorkerA.Inbox.V1,
                             Ports.Write.Internal.ControlWorkerB.Inbox.V1)]
    handled = [await done.get() for _ in range(20)]
    print(f"the workers handled {len(set(handled))} different events")
    for task in workers:
        task.cancel()


with Graph() as graph:
    asyncio.run(main(graph))
