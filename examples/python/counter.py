"""RFC C.4: a loop that reads what a device has in effect, and asks for one more."""

from ports import WriteBindings
from profiles import ControlLoops
from wiregraph import ClockPorts, Graph, Start

with Graph() as graph:
    counter = graph.write(WriteBindings.Logical.Counter)

    graph.install(
        ControlLoops.CounterAccumulate.with_routes(
            read_state=counter.effective,
            write_request=counter.request,
            tick=ClockPorts.Control.Hz10,
        )
    )

    for state in graph.read(counter.effective, Start.Last).open():
        if state.value.total == 5:
            print("the panel has counted to", state.value.total)
            break
