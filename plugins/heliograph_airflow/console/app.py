"""The console as Airflow mounts it."""

from airflow.api_fastapi.core_api.security import requires_authenticated
from fastapi import Depends, FastAPI

from gateway.console.routes import routes
from gateway.console.sources import Sources


def create_app() -> FastAPI:
    """Touches neither Kafka nor the database, so Airflow starts while they are down."""
    # Airflow requires no login for a plugin's app, so we do. That would not cover FastAPI's schema pages: they are off.
    app = FastAPI(openapi_url=None, dependencies=[Depends(requires_authenticated())])
    app.include_router(routes(Sources()))
    return app
