from gateway.reports.price_imports import Import, import_prices
from gateway.runtime.clock import wall_ms


def replace_prices(registry, provider, prices):
    """As `prices import` does."""
    return import_prices(registry, Import(section="providers", name=provider, prices=prices), wall_ms())
