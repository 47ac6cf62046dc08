"""The console as Airflow mounts it, with Airflow's login and roles."""

from urllib.parse import urlencode

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import RedirectResponse

from gateway.console.access import User
from gateway.console.routes import routes
from gateway.console.sources import Sources

# Whoever may trigger it can already change any customer, so the console gives that user nothing beyond its trust.
_OPERATORS_DAG = "onboard_customer"


def create_app() -> FastAPI:
    """Touches neither Kafka nor the database, so Airflow starts while they are down."""
    # Airflow requires no login for a plugin's app, so we do. That would not cover FastAPI's schema pages: they are off.
    app = FastAPI(openapi_url=None, exception_handlers={HTTPException: _refuse})
    app.include_router(routes(Sources(), _console_user))
    return app


def _console_user(user: GetUserDep) -> User:
    is_operator = get_auth_manager().is_authorized_dag(
        method="POST", access_entity=DagAccessEntity.RUN, details=DagDetails(id=_OPERATORS_DAG), user=user
    )
    return User(name=user.get_name(), sees_all=is_operator, may_act=is_operator)


async def _refuse(request: Request, error: HTTPException) -> Response:
    """A browser that opens a page with no valid login is sent to Airflow's, and then back."""
    if error.status_code in (401, 403) and "text/html" in request.headers.get("accept", ""):
        airflow = request.scope["root_path"].rpartition("/")[0]
        back = f"{request.url.path}?{request.url.query}".removesuffix("?")
        return RedirectResponse(f"{airflow}/api/v2/auth/login?{urlencode({'next': back})}", 303)
    return await http_exception_handler(request, error)
