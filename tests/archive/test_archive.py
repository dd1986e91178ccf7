from pathlib import Path

import pytest
from alembic import command, config
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine

import selfevolve as se
from selfevolve.archive import schema
from tests.support.experiments import colour_benchmark, compare
from tests.support.postgres import PASSWORD, sql


def test_the_migrations_build_the_schema(either_archive):
    def differences(connection):
        context = MigrationContext.configure(connection)
        return context.get_current_revision(), compare_metadata(context, schema.metadata)

    with se.Archive() as archive:
        assert archive.database.write(differences) == (schema.REVISION, [])


@pytest.mark.parametrize("revision", ["0001", "0003"])
def test_an_older_archive_is_upgraded_with_its_rows(either_archive, revision, request):
    url = "sqlite:///old.db" if either_archive == "sqlite" else request.getfixturevalue("postgres").another()
    engine = create_engine(url.replace("postgresql", "postgresql+psycopg"), poolclass=NullPool)
    with engine.begin() as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "selfevolve.archive:migrations")
        command.upgrade(settings, revision)
        connection.exec_driver_sql("INSERT INTO rollouts (run, candidate, example, usd) VALUES ('r', 'c', 'e', 2)")
    with se.Archive(url) as archive:
        assert [(row["usd"], row["seconds"]) for row in archive.database.read(schema.rollouts.select())] == [(2, None)]
        assert se.Registry(archive).agents() == []


def test_it_holds_what_an_experiment_did(server, either_archive):
    benchmark = colour_benchmark()
    results = compare(server, ["metaprompt", "gepa"], benchmark)
    best = results.best()
    with se.Archive() as archive:
        assert archive.best("colours") == best.candidate
        line = archive.lineage(best.candidate.id[:7])
        assert (line[0].proposed_by, line[-1].id) == (best.run.optimizer, best.run.baseline)
        assert [run["verdict"] for run in archive.runs("colours")] == list(results.table().verdict)
        assert len(archive.rejections()) == results.table().rejected.sum() > 0
        scored = {best.run.baseline, *results.table().candidate}
        assert archive.holdout_looks(benchmark.splits.hashes["holdout"]) == len(scored)
    query = "SELECT avg(score) FROM measurements JOIN rollouts USING (run, candidate, example)"
    query += " WHERE split = 'holdout' AND run = :run AND candidate = :candidate"
    assert sql(query, run=best.run.run, candidate=best.candidate.id) == [(pytest.approx(best.run.holdout),)]
    assert not any(PASSWORD in str(sql(f"SELECT * FROM {table}")) for table in schema.metadata.tables)


def test_the_environment_names_it(monkeypatch):
    monkeypatch.setenv("SELFEVOLVE_ARCHIVE", "sqlite:///elsewhere/runs.db")
    with se.Archive():
        assert Path("elsewhere/runs.db").exists()


def test_a_damaged_archive_is_refused_untouched():
    Path("notes.db").write_text("my notes " * 100)
    with pytest.raises(se.InputError, match="not a database"):
        se.Archive("notes.db")
    assert Path("notes.db").read_text() == "my notes " * 100
