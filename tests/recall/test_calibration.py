"""The measurements that are kept in the cache."""


def test_a_damaged_calibration_is_measured_again(memory, facts, home, cli):
    before = cli("remember", "when do we ship", "--no-reinforce")
    kept = list((home / "cache" / "derived").iterdir())
    for path in kept:
        path.write_bytes(path.read_bytes()[:-9] + b"\x7f" * 9)
    assert kept and cli("remember", "when do we ship", "--no-reinforce") == before
