"""What the operators share: the base class, logging, and how an error fails a task."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

from gateway.database.engine import DatabaseDown
from gateway.model.authors import Author
from gateway.model.errors import OperatorError
from gateway.runtime.authors import acting_as
from gateway.runtime.settings import Settings, load_settings
from heliograph_airflow.forms import read_form

Form = dict[str, Any]

_log = logging.getLogger("airflow.task.heliograph")


def say(sentence: str) -> None:
    _log.info("%s", sentence)


@contextmanager
def failing_plainly() -> Iterator[None]:
    """Makes an OperatorError fail the task without retries: a wrong password, tried again, can lock an account.

    DatabaseDown is retried as usual.
    """
    try:
        yield
    except DatabaseDown:
        raise
    except OperatorError as error:
        _log.error("%s", error)
        # Airflow adds a traceback to every failure. Its log view folds what follows this line.
        _log.info("::group::Where it stopped, for developers")
        raise AirflowFailException(str(error)) from None


def upstream_result(context: Context) -> Any:
    """What the one task before this one returned."""
    (task_id,) = context["task"].upstream_task_ids
    return context["ti"].xcom_pull(task_ids=task_id)


def author_of(context: Context) -> Author:
    """Whoever triggered the run, by Airflow's login."""
    run = context["dag_run"]
    return Author(run.triggering_user_name or "Airflow", f"DAG {run.dag_id}, run {run.run_id}")


class HeliographOperator(BaseOperator):
    """The base of our operators. A subclass implements `operate`, and is given the settings and the form."""

    def execute(self, context: Context) -> Any:
        with failing_plainly(), acting_as(author_of(context)):
            return self.operate(load_settings(), read_form(context), context)

    def operate(self, settings: Settings, form: Form, context: Context) -> Any:
        """Must be safe to repeat. The result goes to XCom, so it holds no secret."""
        raise NotImplementedError
