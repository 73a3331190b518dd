from harness import example


def test_uart_temperature():
    lines = example("uart-temperature").splitlines()
    assert "raw: 80 84 -127 90" in lines
    assert "logical: 80 82 86" in lines


def test_counter():
    assert "desired=15 reported=15 effective=15 device=15" in example("counter").splitlines()


def test_brightness():
    lines = example("brightness").splitlines()
    assert "desired 1, duty 250, reported 225, effective 0.9" in lines
    assert "desired 0.8, duty 200, reported 200, effective 0.8" in lines
    assert "COHERENCE_STALE_REPORTED" in lines
    assert "on its return it is sent PWM,200" in lines


def test_motor_pid():
    lines = example("motor-pid").splitlines()
    assert "settled at 1500 rpm with a duty of 0.5" in lines
    assert "settled at 1500 rpm with a duty of 0.7" in lines
