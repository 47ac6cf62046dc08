"""A folder on any file system that Spark can write, through the driver's Hadoop client."""

from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession


class Folder:
    """A folder on a Hadoop file system. `mounted` is its local path, if it has one.

    Names are relative to the folder. Failures are Py4JJavaError or OSError.
    """

    def __init__(self, spark: SparkSession, location: str) -> None:
        session: Any = spark
        self._jvm = session._jvm
        self._to_path = self._jvm.org.apache.hadoop.fs.Path
        self._files = self._to_path(location).getFileSystem(session._jsc.hadoopConfiguration())
        self._root = self._files.makeQualified(self._to_path(location)).toString()
        self.mounted = Path(self._root.removeprefix("file:")) if self._root.startswith("file:") else None
        if self.mounted:
            self._files = self._files.getRawFileSystem()  # else Hadoop writes a .crc file beside each file

    def url(self, name: str) -> str:
        return f"{self._root}/{name}"

    def sizes(self, name: str) -> dict[str, int]:
        """The size of each entry of a subfolder, by name. Empty if the subfolder is missing."""
        if not self._files.exists(self._path(name)):
            return {}
        return {entry.getPath().getName(): entry.getLen() for entry in self._files.listStatus(self._path(name))}

    def read(self, name: str) -> bytes:
        stream = self._files.open(self._path(name))
        try:
            return bytes(self._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))
        finally:
            stream.close()

    def write(self, name: str, data: bytes) -> None:
        stream = self._files.create(self._path(name), True)
        try:
            stream.write(data)
        finally:
            stream.close()

    def upload(self, local: Path, name: str) -> None:
        self._files.copyFromLocalFile(self._to_path(f"file:{local}"), self._path(name))

    def download(self, name: str, local: Path) -> None:
        self._files.copyToLocalFile(False, self._path(name), self._to_path(f"file:{local}"), True)  # with no .crc file

    def move(self, name: str, new_name: str) -> None:
        target = self._path(new_name)
        self._files.mkdirs(target.getParent())
        if self._files.exists(target) or not self._files.rename(self._path(name), target):
            raise OSError(f"{self.url(name)} could not become {new_name}; does a second driver write this archive?")

    def delete(self, name: str) -> None:
        self._files.delete(self._path(name), True)

    def _path(self, name: str) -> Any:
        return self._to_path(self.url(name))
