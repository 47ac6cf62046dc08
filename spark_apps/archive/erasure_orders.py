"""Carries out operators' erasures on the files that the archive already has."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from gateway.kafka.erasure_topic import ErasureTopic
from gateway.model.erasures import ArchiveErased, Eraser
from gateway.runtime.logs import log
from spark_apps.archive.store import Archive


class ErasureOrders:
    """The orders that the archive has yet to finish. After a crash one is begun again, which does no harm.

    `writing` gives the archive while no batch is written to it. It is taken for one day at a time, so traffic goes on.
    """

    def __init__(self, topic: ErasureTopic, writing: Callable[[], AbstractContextManager[Archive]]) -> None:
        self._topic, self._writing = topic, writing
        self._rewritten: dict[str, int] = {}  # the orders that wait only for the old files to be deleted

    def carry_out(self) -> None:
        topic = self._topic.refresh()
        pending = [order for order in topic.orders if order.id not in topic.archived]
        # 1. New files in place of those that hold a number. A batch that begins from now on knows the order itself.
        if new := [order for order in pending if order.id not in self._rewritten]:
            with self._writing() as archive:
                days = sorted(archive.manifest().files)
            files, eraser = 0, Eraser(new)
            for day in days:
                with self._writing() as archive:
                    files += archive.erase(day, eraser)
            self._rewritten |= dict.fromkeys((order.id for order in new), files)
        # 2. The old files go, once no report reads them. 3. Only then is the operator told.
        if pending:
            with self._writing() as archive:
                if not archive.delete_obsolete(archive.manifest()):
                    return
            topic.write(*(ArchiveErased(id=order.id, files=self._rewritten.pop(order.id)) for order in pending))
            log.info("erased numbers from the archive", erasures=[order.id for order in pending])
