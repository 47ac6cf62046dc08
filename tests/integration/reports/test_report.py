import json
import os
import random
import subprocess
import sys
from collections import Counter
from decimal import Decimal

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from gateway.database import schema
from gateway.local.java import spark_home
from gateway.local.processes import Processes, Service
from gateway.model.records import Events, Fragment, MessageSummary, Noted, Part, Tick
from gateway.registry.document import parse_document
from gateway.reports.export import as_plain
from gateway.reports.figures import DAY_MS, Unreconciled, Usage, day_of, require_reconciled, start_of
from gateway.reports.stored import stored_report
from gateway.runtime.clock import wait_for, wall_ms
from gateway.text.udh import Concatenation
from tests.integration.reports.pipeline import NOW, PROVIDERS, TODAY, YESTERDAY, accepted, free_ports
from tests.unit.price_lists import replace_prices
from tests.unit.reports.events import ended, receipt, submitted

NUMBERS = ("447400123456", "4915112345678", "12025550123")


def heliograph(*arguments, **environment):
    command = [sys.executable, "-m", "gateway.cli", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def write_a_rough_day(pipeline, seed):
    """Repeats, reused and respelt ids, resends, and receipts that are early, doubled or contradict each other."""
    print("seed", seed)
    chance, messages, events = random.Random(seed), [], []
    for number in range(600):
        message = accepted(f"m{number}", NOW - chance.choice((0, DAY_MS)), destination=chance.choice(NUMBERS))
        messages += [message] * chance.choice((1, 1, 2))
        segments, own = chance.choice((1, 1, 2, 3)), []
        decisive = chance.choice((-1, -1, 0, segments - 1))
        for segment in list(range(segments)) * chance.choice((0, 1, 1, 1, 1, 2)):
            submit = submitted(message, str(chance.randrange(3000)), segment, segments, decisive=decisive)
            statuses = chance.choices(("delivered", "undelivered", None), (8, 1, 1), k=chance.choice((0, 1, 1, 1, 2)))
            own.append(submit)
            for status in statuses:
                key = chance.choice((submit.key, submit.key, submit.key.zfill(8)))
                told = {
                    "recipient": chance.choice(("", message.destination)),
                    "submitted_at": chance.choice((0, submit.at)),
                }
                own.append(replace(receipt(submit, status, after=chance.randrange(9000)), key=key, **told))
        own += [ended(message)] * (chance.random() < 0.1)
        events += [(number + chance.random() * 30, event) for event in own]
    events = [event for _, event in sorted(events, key=lambda pair: pair[0])]
    batches = [Events(events[at : at + 50]) for at in range(0, len(events), 50)]
    pipeline.write(pipeline.topics.messages, messages, partition=1)
    pipeline.write(pipeline.topics.events, [*batches[:20], *batches[18:]])


def test_a_rough_day_agrees_with_the_tracker_from_kafka_and_from_the_archive(pipeline):
    write_a_rough_day(pipeline, seed=7)
    from_kafka = pipeline.report()
    finals = Counter(status for status in pipeline.tracked().values() if status not in ("accepted", "sent"))
    assert from_kafka.reconciliation.outcomes == finals
    assert from_kafka.reconciliation.accepted == 600
    assert from_kafka.reconciliation.exceptions == []
    assert from_kafka.complete

    pipeline.run_archive()
    assert replace(pipeline.report(), as_of=0) == replace(from_kafka, as_of=0)


@pytest.mark.long
def test_a_standalone_cluster_gives_the_same_report(pipeline, tmp_path):
    write_a_rough_day(pipeline, seed=7)
    pipeline.run_archive()
    from_archive = pipeline.report()

    processes, (port, master_ui, worker_ui) = Processes(tmp_path / "cluster"), free_ports(3)
    master, environment = f"spark://127.0.0.1:{port}", {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(spark_home())}
    quick = "-XX:TieredStopAtLevel=1"
    environment["SPARK_DAEMON_JAVA_OPTS"] = f"{quick} -Dspark.master.rest.enabled=false"
    roles = {
        "master.Master": ["--port", port, "--webui-port", master_ui],
        "worker.Worker": ["--webui-port", worker_ui, "--cores", 2, "--memory", "1g", "-d", tmp_path / "work", master],
    }
    conf = {"spark.driver.host": "127.0.0.1", "spark.driver.defaultJavaOptions": quick}
    conf["spark.executor.defaultJavaOptions"] = quick
    try:
        for role, arguments in roles.items():
            command = [spark_home() / "bin" / "spark-class", f"org.apache.spark.deploy.{role}", "--host", "127.0.0.1"]
            processes.start(Service(role, [*map(str, command + arguments)], environment))
            sign = "ALIVE" if role == "master.Master" else "registered with master"
            wait_for(lambda: sign in processes.log(role).read_text(), 120, f"{role} did not start")  # noqa: B023
        pipeline.write(pipeline.topics.parts, [Tick()])  # so that executors read Kafka too
        done = heliograph(
            "report", "--from", YESTERDAY, "--to", TODAY, "--json", "--csv", tmp_path / "csv",
            HELIOGRAPH_SPARK_MASTER=master, HELIOGRAPH_SPARK_CONF=json.dumps(conf), SPARK_LOCAL_IP="127.0.0.1",
        )  # fmt: skip
    finally:
        processes.stop(roles, 0)
    assert done.returncode == 0, done.stderr
    assert list((tmp_path / "work").glob("app-*/0/stderr")), "the worker ran an executor"
    assert json.loads(done.stdout)["as_of"] > from_archive.as_of
    assert json.loads(done.stdout) | {"as_of": 0} == as_plain(replace(from_archive, as_of=0))
    assert len(list((tmp_path / "csv").iterdir())) == 3


def test_usage_counts_each_message_once_at_the_price_of_its_moment(pipeline, tmp_path):
    topics, sheet = pipeline.topics, tmp_path / "acme.csv"
    sheet.write_text("\ufeffAcme rates\n\nPrefix;Price\n+44;0,10\n00447400;0,0333\n", encoding="utf-8")
    assert "2 added" in heliograph("prices", "import", "acme", sheet).stdout
    between = wall_ms()
    pipeline.registry.apply(parse_document(PROVIDERS, "the test", {}))
    replace_prices(pipeline.registry, "acme", {"44": Decimal("0.2")})
    uk = {"destination": NUMBERS[0]}

    def sent(message, at, **more):
        return submitted(message, after=at - message.accepted_at, **more)

    unpriced, refused = accepted("unpriced", NOW - DAY_MS, **uk), accepted("refused", **uk)
    # Parts on either side of midnight, whose segments leave on either side of a change of prices.
    parts = [accepted(f"part{n}", start_of(TODAY) - 1 + n, **uk) for n in (0, 1)]
    whole = replace(parts[0], parts=(Part(("part0",), b"a"), Part(("part1",), b"b")), segments=2)
    keyed, repeat = accepted("k1", start_of(TODAY) - 1, **uk), accepted("k1", NOW, **uk)
    reply = accepted("reply", provider="acme")
    submits = [
        submitted(unpriced),
        sent(whole, between, segments=2),
        sent(whole, wall_ms(), segment=1, segments=2),
        sent(keyed, between),
    ]
    pipeline.write(topics.parts, [Fragment(p, Concatenation("7", 2, n), 60_000, 10) for n, p in enumerate(parts, 1)])
    pipeline.write(topics.messages, [unpriced, refused, whole, whole])
    pipeline.write(topics.keyed_messages, [keyed, repeat])
    pipeline.write(topics.replies, [reply])
    pipeline.write(topics.events, [Events([*submits, ended(refused), ended(reply, "delivered", "")])] * 2)

    today = pipeline.report(TODAY, TODAY)
    assert today.usage == [Usage("clinic", "acme", "GB", messages=1)]
    assert today.reconciliation.outcomes == {"rejected": 1}
    assert today.reconciliation.exceptions == []

    pipeline.write(topics.events, [Events([receipt(submit, after=DAY_MS) for submit in submits[:3]])])
    yesterday = pipeline.report(YESTERDAY, YESTERDAY)
    assert yesterday.usage == [Usage("clinic", "acme", "GB", 3, 4, Decimal("0.2666"), unpriced_segments=1)]
    assert (yesterday.reconciliation.outcomes, yesterday.reconciliation.in_flight) == ({"delivered": 2}, 1)

    shown = heliograph("report", "--from", YESTERDAY, "--to", TODAY, "--stored")
    assert "0.2666" in shown.stdout
    assert "accepted 4, delivered 2, rejected 1, in flight 1, exceptions 0" in shown.stdout


def test_an_outcome_removed_from_the_archive_or_the_database_fails_reconciliation(pipeline):
    messages = [accepted(name) for name in ("whole", "unarchived", "untracked", "altered")]
    submits = [submitted(message) for message in messages]
    pipeline.write(pipeline.topics.messages, [*messages, accepted("stuck", NOW - DAY_MS, expires_at=NOW - DAY_MS + 1)])
    pipeline.write(pipeline.topics.events, [Events([*submits, *map(receipt, submits)])])
    pipeline.run_archive()

    for path in pipeline.folder.glob("day=*/*.parquet"):
        removed = (pc.field("kind") == "receipt") & (pc.field("key") == "unarchived.0")
        pq.write_table(pq.ParquetFile(path).read().filter(~removed), path)
    with pipeline.database.transaction(write=True) as connection:
        connection.execute(schema.outcomes.delete().filter_by(id="untracked"))
        connection.execute(schema.outcomes.update().filter_by(id="altered").values(status="expired"))

    report = pipeline.report()
    assert {e.id: e.problem for e in report.reconciliation.exceptions} == {
        "altered": "outcomes_differ",
        "stuck": "no_outcome",
        "unarchived": "outcome_not_archived",
        "untracked": "outcome_not_tracked",
    }
    with pytest.raises(Unreconciled, match="4 messages do not reconcile"):
        require_reconciled(report)
    done = heliograph("report", "--from", YESTERDAY, "--stored", "--json")
    assert done.returncode == 1
    assert json.loads(done.stdout)["reconciliation"]["exception_count"] == 4
    assert "unarchived" in done.stderr


def test_a_message_that_comes_due_weeks_later_is_counted_on_the_day_that_accepted_it(pipeline):
    reminder = accepted("reminder", NOW - 20 * DAY_MS, expires_at=NOW + DAY_MS)
    noted = Noted(MessageSummary.of(reminder), reminder.accepted_at, "scheduled", "", until=NOW - 1000)
    submit = submitted(reminder, after=20 * DAY_MS)
    pipeline.write(pipeline.topics.messages, [reminder])
    pipeline.write(pipeline.topics.events, [Events([noted, submit, receipt(submit)])])
    pipeline.report()
    day = day_of(reminder.accepted_at)
    assert stored_report(pipeline.database, day, day).reconciliation.outcomes == {"delivered": 1}
