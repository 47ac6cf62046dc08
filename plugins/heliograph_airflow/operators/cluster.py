"""The operators for topics, nodes and the health audit."""

from collections import Counter
from typing import Any

from airflow.sdk import Context

from gateway.audit.provisioning import provision_topics
from gateway.audit.run import run_audit
from gateway.operations.nodes import plan_restart, restart_nodes, supervise_nodes
from gateway.runtime.settings import Settings
from heliograph_airflow.notifier import CriticalFindings, notify_of_findings
from heliograph_airflow.operators.base import Form, HeliographOperator, say, upstream_result


class ProvisionTopicsOperator(HeliographOperator):
    """Creates, grows and corrects the topics, and returns the drift that it found."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        return provision_topics(settings, form.get("partitions"), say, dry_run=form["dry_run"])


class SuperviseNodesOperator(HeliographOperator):
    """Starts dead local nodes, and fails if too few nodes run."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        return supervise_nodes(settings, say)


class PlanRestartOperator(HeliographOperator):
    """Returns the nodes and their present instances, in the order to restart them."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        return list(plan_restart(settings).items())  # PostgreSQL would not keep the order of an object's keys


class RestartNodesOperator(HeliographOperator):
    """Drains and restarts the nodes one at a time. It must follow a PlanRestartOperator."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        return restart_nodes(settings, dict(upstream_result(context)), form["wait_seconds"], say)


class HealthAuditOperator(HeliographOperator):
    """Runs the health audit, tells of the findings that began or ended, and fails on a critical one."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        audit = run_audit(settings)
        for finding in audit.findings:
            say(f"{finding.severity}: {finding.check}: {finding.summary} {finding.action}".strip())
        notify_of_findings(context, audit)
        if audit.critical:
            raise CriticalFindings("\n".join(f"{f.check}: {f.summary} {f.action}" for f in audit.critical))
        return dict(Counter(finding.severity for finding in audit.findings))
