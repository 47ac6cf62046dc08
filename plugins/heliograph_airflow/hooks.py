"""Hooks: an SMPP account from a Connection, and Spark's submit command from our settings."""

from typing import Any

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.sdk import BaseHook, Connection
from airflow.sdk.exceptions import AirflowNotFoundException

from gateway.local.spark import Submission
from gateway.model.errors import OperatorError
from heliograph_airflow.provider import SMPP_FIELDS


class SmppHook(BaseHook):
    """Reads a provider's or a customer's account from an Airflow Connection of the type SMPP.

    What it returns holds a password: never log it, or return it from a task.
    """

    conn_name_attr = "smpp_conn_id"
    default_conn_name = "smpp_default"
    conn_type = "smpp"
    hook_name = "SMPP"

    def __init__(self, smpp_conn_id: str = default_conn_name, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.smpp_conn_id = smpp_conn_id

    def provider_account(self) -> dict[str, Any]:
        """A host that begins with http:// or https:// is an HTTP provider's `url`."""
        found = self._connection()
        extra = {key: value for key, value in found.extra_dejson.items() if key in SMPP_FIELDS}
        # The form stores a field that was left empty, which must clear what an earlier run set.
        extra = {key: value or {"tls": False, "system_type": ""}.get(key) for key, value in extra.items()}
        if "://" in (found.host or ""):
            login = {"username": found.login, "password": found.password}
            files = {key: value for key, value in extra.items() if key.endswith("_file")}
            return {"url": found.host.strip()} | {key: value for key, value in login.items() if value} | files
        found = self._connection("host", "port", "login", "password")
        return {
            "host": found.host.strip(),
            "port": found.port,
            "system_id": found.login,
            "password": found.password,
        } | extra

    def customer_secrets(self) -> dict[str, str]:
        found = self._connection("password")
        secrets = {"password": found.password, "webhook_secret": found.extra_dejson.get("webhook_secret")}
        return {key: value for key, value in secrets.items() if value}

    def _connection(self, *needed: str) -> Any:
        try:
            found = self.get_connection(self.smpp_conn_id)
        except AirflowNotFoundException:
            raise OperatorError(
                f"There is no Connection {self.smpp_conn_id}. Add it under Admin, Connections, with the type SMPP."
            ) from None
        if found.conn_type != self.conn_type:
            raise OperatorError(f"Connection {self.smpp_conn_id} has the type {found.conn_type}. Change it to SMPP.")
        if missing := [name for name in needed if not getattr(found, name)]:
            raise OperatorError(f"Connection {self.smpp_conn_id} has no {' and no '.join(missing)}. Fill that in.")
        return found


class SubmissionHook(SparkSubmitHook):
    """Airflow's spark-submit hook, set up from a Submission instead of a Spark Connection.

    It submits in client mode to HELIOGRAPH_SPARK_MASTER. With a Connection, Airflow would fall back to YARN if that
    went missing.
    """

    def __init__(self, job: Submission) -> None:
        super().__init__(
            name=job.name, conf=job.conf, jars=",".join(job.jars), application_args=job.arguments,
            env_vars=job.environment, spark_binary=job.spark_submit, deploy_mode="client",
        )  # fmt: skip
        self._job = job
        # Set only now: for a k8s master the provider would demand its Kubernetes client, and look for a
        # driver pod's exit code. In client mode the driver is our own child on every master.
        self._connection["master"] = job.master

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        return Connection(conn_id=conn_id, conn_type="spark", host="local")

    def command(self) -> list[str]:
        """The spark-submit command, for a driver that must outlive the task. `submit` would end it with the task."""
        return self._build_spark_submit_command(self._job.application)
