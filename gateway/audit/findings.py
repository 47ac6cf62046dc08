"""An audit's result, as it is printed and stored. No I/O."""

from typing import Final, Literal, get_args

from msgspec import Struct, field

Severity = Literal["critical", "warning", "info"]
CheckName = Literal[
    "kafka", "database", "nodes", "rebalancer", "connections", "spark", "topics", "partitions", "racks", "balance",
    "leaders", "exporter", "lag", "retention", "dead-letters", "providers", "canary", "overload", "disk", "credit",
    "replies", "holds", "quality", "pumping",
]  # fmt: skip
Verdict = Literal["passed", "warning", "critical", "skipped"]

SEVERITIES: Final[tuple[Severity, ...]] = get_args(Severity)
CHECKS: Final[tuple[CheckName, ...]] = get_args(CheckName)
NOT_MADE: Final = "(not made)"  # the subject of the finding that a check could not be made


class Finding(Struct, frozen=True):
    """One thing that a check found, and what the operator should do about it."""

    severity: Severity
    check: CheckName
    summary: str
    action: str
    subject: str = ""  # the node, provider, topic or app, where it is about one


class Rates(Struct, frozen=True):
    """Kafka's traffic a second. Brokers count no messages going out; the consumers' rates stand for those."""

    messages_in: float = 0
    bytes_in: float = 0
    bytes_out: float = 0


class BrokerLoad(Struct, frozen=True):
    """How many replicas of our partitions one broker holds, and how many it leads."""

    id: int
    rack: str | None
    partitions: int
    leaders: int


class Consumer(Struct, frozen=True):
    """One consumer's rate and lag, over all the topics that it reads."""

    name: str  # router, tracker, delivery, provider/NAME, customer/NAME or spark/APP
    rate: float  # records a second
    lag: int
    oldest_s: float | None = None


class ProviderRates(Struct, frozen=True):
    """How one provider did lately. Each rate is a share from 0 to 1, or None when nothing was counted."""

    name: str
    messages: int
    refusal_rate: float | None
    delivery_rate: float | None
    submit_error_rate: float | None


class Figures(Struct):
    """What an audit measured, whether or not it led to a finding."""

    nodes: list[str] = field(default_factory=list)
    brokers: list[BrokerLoad] = field(default_factory=list)
    leader_changes: int | None = None  # since the audit before
    traffic: Rates | None = None
    topics: dict[str, Rates] = field(default_factory=dict)  # those that had traffic
    consumers: list[Consumer] = field(default_factory=list)
    providers: list[ProviderRates] = field(default_factory=list)
    canary_ms: dict[str, int] = field(default_factory=dict)


class Counters(Struct):
    """Running totals, from which the next audit tells what happened in between."""

    leader_epochs: dict[str, int] | None = None  # summed by topic; zeros are left out
    submits: dict[str, tuple[int, int]] = field(default_factory=dict)  # instance/provider -> sent, failed


class Audit(Struct):
    """The result of one audit: a verdict for each check, the findings and the figures."""

    at: int
    took_ms: int
    checks: dict[str, Verdict]
    findings: list[Finding]  # the gravest first
    figures: Figures = field(default_factory=Figures)
    counters: Counters = field(default_factory=Counters)
    format: Literal[1] = 1

    @property
    def critical(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "critical"]


def gravest_first(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (SEVERITIES.index(finding.severity), CHECKS.index(finding.check)))


def verdicts(findings: list[Finding], made: set[CheckName]) -> dict[str, Verdict]:
    """Each check's gravest finding. One with none has passed if it is in `made`, and was skipped if not."""
    found: dict[str, Verdict] = {check: "passed" if check in made else "skipped" for check in CHECKS}
    for finding in reversed(gravest_first(findings)):
        if finding.severity != "info":
            found[finding.check] = finding.severity
    return found
