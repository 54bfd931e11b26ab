"""An agency's own database, in SQLite. `tests/system/production/test_queries.py` has one in PostgreSQL."""

import sqlalchemy as sa


def agency_database(folder, monkeypatch):
    """Make an empty database, name it as FAIRGATE_SOURCE_URL, and return an engine for it."""
    (folder / "agency.db").touch()
    monkeypatch.setenv("FAIRGATE_SOURCE_URL", f"sqlite:///{folder}/agency.db")
    return sa.create_engine(f"sqlite:///{folder}/agency.db", poolclass=sa.NullPool)


def execute(engine, *statements):
    with engine.begin() as connection:
        for statement in statements:
            connection.execute(sa.text(statement))
