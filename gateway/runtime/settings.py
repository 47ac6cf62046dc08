"""Settings, read from HELIOGRAPH_* variables. docs/settings.md lists them."""

import os
import socket
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, SecretStr, StrictBool, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from gateway.model.errors import OperatorError

# Written by `heliograph up`, so that other commands find the embedded broker.
BOOTSTRAP_FILE = "bootstrap"


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("write it as host:port, such as 127.0.0.1:2775")
    return host.strip("[]"), int(port)


def _address(value: str) -> str:
    split_address(value)
    return value


def _comma_list(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def client_settings(prefix: str) -> dict[str, str]:
    """PREFIX_SASL_MECHANISM=x becomes {"sasl.mechanism": "x"}; a doubled underscore stays one."""
    return {
        ".".join(name.removeprefix(prefix).lower().split("_")).replace("..", "_"): value
        for name, value in os.environ.items()
        if name.startswith(prefix) and value
    }


Address = Annotated[str, AfterValidator(_address)]
UrlPath = Annotated[str, Field(pattern=r"^/[A-Za-z0-9._~/-]{2,200}$")]
Networks = Annotated[tuple[IPv4Network | IPv6Network, ...], NoDecode, BeforeValidator(_comma_list)]
# By a Kafka topic setting's name: the value to use instead of ours, or None to leave the setting to the brokers.
TopicSettings = dict[str, StrictBool | int | float | str | None]


class Settings(BaseSettings):
    """One process's settings. Each field is read from the variable HELIOGRAPH_ plus its name in capitals."""

    model_config = SettingsConfigDict(env_prefix="HELIOGRAPH_", env_ignore_empty=True)

    home: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Field(
        default_factory=lambda: platformdirs.user_data_path("heliograph")
    )
    database_url: SecretStr | None = None
    secret_key: SecretStr | None = None
    topic_prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{0,64}$")] = ""
    partitions: Annotated[int, Field(ge=1, le=256)] = 6
    topic_settings: TopicSettings = {}
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"

    node_id: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,253}$")] = Field(default_factory=socket.gethostname)
    smpp_listen: Address = "127.0.0.1:2775"
    smpp_tls_listen: Address | None = None
    http_listen: Address = "127.0.0.1:2776"
    https_listen: Address | None = None
    extra_http_listen: Annotated[tuple[Address, ...], NoDecode, BeforeValidator(_comma_list)] = ()
    sendsms_paths: Annotated[tuple[UrlPath, ...], NoDecode, BeforeValidator(_comma_list)] = ()
    status_password: SecretStr | None = None
    operator_listen: Address | None = None
    proxy_protocol_from: Networks = ()
    forwarded_for_from: Networks = ()
    tls_cert_file: Path | None = None
    tls_key_file: Path | None = None

    default_validity_hours: Annotated[float, Field(gt=0, le=72)] = 48
    assembly_timeout_seconds: Annotated[float, Field(ge=1, le=3600)] = 60
    assembly_max_open: Annotated[int, Field(ge=1)] = 10_000
    assembly_max_megabytes: Annotated[int, Field(ge=1, le=1024)] = 32
    retention_days: Annotated[float, Field(ge=4)] = 30
    disk_reserve_mb: Annotated[int, Field(ge=0)] | None = None
    store_text: bool = False
    receipt_grace_seconds: Annotated[float, Field(ge=0)] = 3600
    callback_networks: Networks = ()

    spark_master: str = "local[2]"
    spark_checkpoints: str | None = None
    spark_conf: dict[str, str] = {}
    spark_launcher: Literal["airflow", "external"] = "airflow"
    notifier: dict[str, Any] = {}
    notify_from: Literal["warning", "critical"] = "warning"

    airflow_database_url: SecretStr | None = None
    airflow_days: Annotated[int, Field(ge=1, le=36_500)] = 14
    backup_path: Path | None = None  # within the home, unless it is absolute
    backups_kept: Annotated[int, Field(ge=1)] = 7

    archive_path: str | None = None
    archive_interval_seconds: Annotated[float, Field(ge=1, le=3600)] = 60
    archive_days: Annotated[int, Field(ge=7, le=36_500)] = 400
    archive_text: bool = False
    invoice_path: Path = Path("invoices")  # within the home, unless it is absolute
    invoice_issuer: str = ""

    audit_exporters: Annotated[tuple[HttpUrl, ...], NoDecode, BeforeValidator(_comma_list)] = ()
    audit_nodes: Annotated[int, Field(ge=1)] | None = None
    canary: bool = True
    canary_address: Address | None = None
    canary_listen: Address | None = None
    canary_gateway: Address | None = None

    @property
    def database(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{self.home / 'heliograph.db'}"

    @property
    def kafka(self) -> dict[str, str]:
        """librdkafka settings for every client."""
        settings = client_settings("HELIOGRAPH_KAFKA_")
        if "bootstrap.servers" not in settings:
            try:
                settings["bootstrap.servers"] = (self.home / BOOTSTRAP_FILE).read_text().strip()
            except FileNotFoundError:
                raise OperatorError(
                    f"No platform was started in {self.home}. Run `heliograph up`, choose another --home, "
                    "or set HELIOGRAPH_KAFKA_BOOTSTRAP_SERVERS."
                ) from None
        return settings


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problems = {f"HELIOGRAPH_{str(e['loc'][0]).upper()}": e["msg"] for e in error.errors()}
        lines = (f"{name}: {why.removeprefix('Value error, ')}." for name, why in problems.items())
        raise OperatorError("\n".join(lines)) from None
    except ValueError as error:
        raise OperatorError(f"A HELIOGRAPH_* variable must hold a JSON object: {error}.") from None
