"""Describes this package to Airflow, which then offers the `smpp` Connection type."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    text, flag = {"type": ["string", "null"]}, {"type": ["boolean", "null"], "default": False}
    smpp = {
        "connection-type": "smpp",
        "hook-name": "SMPP",
        "hook-class-name": "heliograph_airflow.hooks.SmppHook",
        "conn-fields": {
            "system_type": {"label": "System type", "schema": text},
            "tls": {"label": "Use TLS", "schema": flag},
            "tls_ca_file": {"label": "CA certificate file, on every node", "schema": text},
            "tls_cert_file": {"label": "Client certificate and key file, on every node", "schema": text},
        },
        "ui-field-behaviour": {
            "hidden-fields": ["schema"],
            "relabeling": {"login": "System ID"},
            "placeholders": {"host": "smsc.example.com", "port": "2775"},
        },
    }
    return {
        "package-name": "heliograph",
        "name": "Heliograph",
        "description": "A clustered SMS gateway",
        "connection-types": [smpp],
    }
