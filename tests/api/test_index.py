from fairgate.ops.simulate import simulate_audits


def test_an_id_in_the_index_is_not_also_a_column_of_the_scores(promoted):
    cases = simulate_audits(2023, 50).drop(columns="finding").set_index("case_id")
    scores = promoted.score(cases)
    assert scores.reset_index().case_id.tolist() == cases.index.tolist()
