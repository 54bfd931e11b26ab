from tests.support import command

PASSWORD = "correct horse battery"


def acknowledge_as(programme, role):
    added = command(programme.root, "account", "add", "officer", "--role", role, stdin=PASSWORD)
    assert added.code == 0
    return command(programme.root, "alerts", "ack", 1, "--as", "officer", stdin=PASSWORD)


def test_a_reviewer_acknowledges_an_alert_under_their_name(pending):
    assert acknowledge_as(pending, "reviewer").code == 0
    assert pending.alerts.all()[0].acknowledged_by == "officer"


def test_a_viewer_cannot_acknowledge_an_alert(pending):
    finished = acknowledge_as(pending, "viewer")
    assert finished.code == 2
    assert "reviewer's account" in finished.err
    assert pending.alerts.all()[0].acknowledged_by is None


def test_a_reset_keeps_the_role(empty):
    def add(*options):
        return command(empty.root, "account", "add", "officer", *options, stdin=PASSWORD).out.strip()

    assert add() == "officer is a viewer."
    assert add("--role", "reviewer") == "officer is a reviewer."
    assert add() == "officer is a reviewer."
