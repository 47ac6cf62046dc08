"""What `up` was asked for, kept in the home, and the ports that follow from it."""

from pathlib import Path

import msgspec

from gateway.model.errors import OperatorError

MAX_NODES = 32


class Layout(msgspec.Struct, frozen=True, tag="stack/1"):
    """The options that `up` was given. Every local service's port is at a fixed offset from `base_port`."""

    base_port: int = 2775
    nodes: int = 2
    airflow: bool = True

    def node_ports(self, number: int) -> tuple[int, int]:
        """SMPP and HTTP. Nodes count from 1."""
        return self.base_port + 2 * number - 2, self.base_port + 2 * number - 1

    def simulator_port(self, number: int) -> int:
        """For the demo's and the benchmarks' providers, 0 to 9."""
        return self.base_port + 70 + number

    @property
    def broker_ports(self) -> tuple[int, int, int]:
        """Clients, controller and metrics."""
        return self.base_port + 80, self.base_port + 81, self.base_port + 82

    @property
    def spark_ports(self) -> tuple[int, int]:
        """The driver and its block manager."""
        return self.base_port + 85, self.base_port + 86

    @property
    def airflow_port(self) -> int:
        return self.base_port + 90

    def save(self, home: Path) -> None:
        draft = home / "stack.json.new"
        draft.write_bytes(msgspec.json.encode(self))
        draft.replace(home / "stack.json")


def saved_layout(home: Path) -> Layout | None:
    path = home / "stack.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=Layout)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except msgspec.DecodeError as error:
        raise OperatorError(f"{path} is damaged ({error}). Delete it, and give `up` its options again.") from None
