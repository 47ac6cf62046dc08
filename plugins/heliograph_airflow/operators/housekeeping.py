"""The operators that make the daily backup, and delete what is no longer needed."""

from pathlib import Path
from typing import Any

from airflow.sdk import Context
from airflow.sdk.configuration import conf

from gateway.operations.housekeeping import back_up_daily, clean
from gateway.runtime.clock import wall_ms
from gateway.runtime.settings import Settings
from heliograph_airflow.operators.base import Form, HeliographOperator, say


class BackUpOperator(HeliographOperator):
    """Makes a backup in HELIOGRAPH_BACKUP_PATH, if that is set, and deletes the oldest. Returns its folder."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        made = back_up_daily(settings, wall_ms(), say)
        return made and str(made)


class CleanOperator(HeliographOperator):
    """Deletes Airflow's old runs and logs, and the configuration's oldest versions."""

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        return clean(settings, Path(conf.get_mandatory_value("logging", "base_log_folder")), wall_ms(), say)
