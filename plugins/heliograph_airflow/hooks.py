"""Hooks: an SMPP account from a Connection."""

from typing import Any

from airflow.sdk import BaseHook


class SmppHook(BaseHook):
    conn_name_attr = "smpp_conn_id"
    default_conn_name = "smpp_default"
    conn_type = "smpp"
    hook_name = "SMPP"

    def __init__(self, smpp_conn_id: str = default_conn_name, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.smpp_conn_id = smpp_conn_id
