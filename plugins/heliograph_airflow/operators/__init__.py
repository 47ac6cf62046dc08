"""Operators. Each reads its DAG's form and calls `gateway.operations`, as the command line does."""

from heliograph_airflow.operators.accounts import (
    CheckProviderOperator,
    OnboardCustomerOperator,
    OnboardProviderOperator,
    ProviderSettledSensor,
    RemoveProviderOperator,
    StopRoutingOperator,
)
from heliograph_airflow.operators.cluster import (
    HealthAuditOperator,
    PlanRestartOperator,
    ProvisionTopicsOperator,
    RestartNodesOperator,
    SuperviseNodesOperator,
)
from heliograph_airflow.operators.housekeeping import BackUpOperator, CleanOperator
from heliograph_airflow.operators.invoices import CheckInvoicesOperator, InvoiceOperator
from heliograph_airflow.operators.spark import ReconcileOperator, ReportOperator, SuperviseSparkOperator

__all__ = [
    "BackUpOperator",
    "CheckInvoicesOperator",
    "CheckProviderOperator",
    "CleanOperator",
    "HealthAuditOperator",
    "InvoiceOperator",
    "OnboardCustomerOperator",
    "OnboardProviderOperator",
    "PlanRestartOperator",
    "ProviderSettledSensor",
    "ProvisionTopicsOperator",
    "ReconcileOperator",
    "RemoveProviderOperator",
    "ReportOperator",
    "RestartNodesOperator",
    "StopRoutingOperator",
    "SuperviseNodesOperator",
    "SuperviseSparkOperator",
]
