from tests.training.planted import fit, planted


def test_elimination_keeps_the_signal_and_drops_noise():
    kept = set(fit(eliminate=True).encoding.names)
    assert {"wage", "job"} <= kept
    assert kept < set(planted(1).features)
