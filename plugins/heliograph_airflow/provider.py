"""Describes this package to Airflow, which then offers the `smpp` Connection type."""

from typing import Any

_TEXT = {"type": ["string", "null"]}
# Named as the keys of a provider in the file for `apply`.
SMPP_FIELDS = {
    "system_type": {"label": "System type", "schema": _TEXT},
    "tls": {"label": "Use TLS", "schema": {"type": ["boolean", "null"], "default": False}},
    "tls_ca_file": {"label": "CA certificate file, on Airflow and every node", "schema": _TEXT},
    "tls_cert_file": {"label": "Client certificate and key file, likewise", "schema": _TEXT},
}


def get_provider_info() -> dict[str, Any]:
    smpp = {
        "connection-type": "smpp",
        "hook-name": "SMPP",
        "hook-class-name": "heliograph_airflow.hooks.SmppHook",
        "conn-fields": SMPP_FIELDS,
        "ui-field-behaviour": {
            "hidden-fields": ["schema"],
            "relabeling": {"login": "System ID"},
            "placeholders": {"host": "smsc.example.com, or an HTTP provider's whole URL", "port": "2775"},
        },
    }
    return {
        "package-name": "heliograph",
        "name": "Heliograph",
        "description": "A clustered SMS gateway",
        "connection-types": [smpp],
    }
