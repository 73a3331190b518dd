from harness import example


def test_the_demo_loses_nothing_and_traces_across_nodes():
    out = example("demo")
    assert "each once and in order" in out
    trace = out.partition("Where the last value came from")[2]
    assert "read.raw.engine.coolant.temp" in trace and "boat" in trace and "shore" in trace
    assert "The console is at http://127.0.0.1:" in trace
