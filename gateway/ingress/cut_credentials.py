"""Explains a failed bind whose client may have cut its name or password to SMPP's lengths (4.1.1). No I/O."""

from gateway.model.config import Config

MAX_NAME, MAX_PASSWORD = 15, 8


class CutCredentials:
    """Finds the likely cause. We take longer credentials than SMPP does, and many clients cut them in silence."""

    def __init__(self) -> None:
        self._config: Config | None = None
        self._long_names: dict[str, str] = {}  # by their first characters

    def explain(self, config: Config, name: str, password: str) -> tuple[str, str] | None:
        """The customer that was probably meant, and a sentence for the log. Neither repeats what the client sent."""
        # Some clients count the closing NUL as a character, and so send one more.
        if customer := config.customers.get(name):
            if customer.enabled and len(password) in (MAX_PASSWORD, MAX_PASSWORD + 1):
                return name, (
                    f"the client may have cut the password, as SMPP allows {MAX_PASSWORD} characters; "
                    "if the password is longer, give the customer a shorter one"
                )
        elif len(name) in (MAX_NAME, MAX_NAME + 1):
            if config is not self._config:
                self._config = config
                self._long_names = {long[:MAX_NAME]: long for long in config.customers if len(long) > MAX_NAME}
            if (meant := self._long_names.get(name[:MAX_NAME], "")).startswith(name):
                return meant, (
                    f"the client has cut the name, as SMPP allows {MAX_NAME} characters; "
                    "give the customer a shorter name"
                )
        return None
