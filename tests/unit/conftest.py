from hypothesis import HealthCheck, settings

# The same examples on every run, and no verdict that depends on how busy the machine is.
settings.register_profile(
    "unit", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("unit")
