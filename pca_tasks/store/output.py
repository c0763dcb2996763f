"""A job's output folder: whose it is, which run is its latest, and clearing out old ones."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime

from pca_tasks.errors import ConfigError
from pca_tasks.storage.documents import UnknownFormatError, to_json
from pca_tasks.storage.locations import OUTPUT_MARKER, AbsentError
from pca_tasks.storage.stores import store_of
from pca_tasks.store.index import Index, Record, is_misdated, rank, start_of
from pca_tasks.store.run import LATEST, LATEST_LINK, MANIFEST, Run, latest_id, open_run

CLAIM = ".running"


class Output:
    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self.store = store_of(self.location)
        self.index = Index(self.location)

    def reserve(self, kind: str) -> None:
        """Make the folder if need be, and refuse one that belongs to the other kind of job."""
        marker = f"{self.location}/{OUTPUT_MARKER}"
        self.store.make_folder(f"{self.location}/runs")
        if (content := self.store.read_if_there(marker)) is None:
            self.store.write(marker, kind.encode(), durable=True)
            content = self.store.read(marker)
        owner = content.decode(errors="replace").strip()
        if owner != kind and owner in ("fit", "score"):
            raise ConfigError(
                f"{self.location} holds the runs of a {owner} job, and this is a {kind} job. "
                "Set output.path to another folder."
            )

    def folder(self, run_id: str) -> str:
        return f"{self.location}/runs/{run_id}"

    def run(self, run_id: str) -> Run:
        return open_run(self.folder(run_id))

    def run_started_at(self, started: datetime) -> Run | None:
        """The run that began at this moment, if it has finished."""
        for run_id in self.index.run_ids():
            if start_of(run_id) == started:
                with suppress(AbsentError):
                    return self.run(run_id)
        return None

    def kept(self) -> list[Record]:
        """The finished runs that have not been pruned, with the newest first."""
        run_ids = self.index.run_ids()
        present = set(run_ids)
        return [record for record in self.index.records(run_ids)[::-1] if record.run in present]

    def latest_id(self) -> str | None:
        with suppress(AbsentError):
            return latest_id(self.location)
        return None

    def latest(self) -> Run | None:
        with suppress(AbsentError):
            return self.run(latest_id(self.location))
        return None

    def newest(self, suits: Callable[[Record], bool]) -> Iterator[Run]:
        """The whole runs that suit, with the newest first."""
        for record in filter(suits, self.kept()):
            with suppress(AbsentError):
                yield self.run(record.run)

    def advance(self, run: Run) -> Run:
        """Make this run the latest unless a later one is, and return the one that is."""
        winner = run

        def point(content: bytes | None) -> bytes | None:
            nonlocal winner
            current = self.latest() if content else None
            rival = current
            if not current or is_misdated(current.facts):
                rival = next(self.newest(lambda record: not record.gated), None)
            winner = rival if rival and rank(rival.facts) > rank(run.facts) else run
            return None if winner is current else to_json({"run": winner.id}, indent=None)

        self.store.update(self.location, LATEST, point)
        self.store.link(self.location, LATEST_LINK, lambda: f"runs/{latest_id(self.location)}")
        return winner

    @contextmanager
    def claim(self, run_id: str) -> Iterator[None]:
        """Make a run's folder, marked as in progress. It is removed again unless it is finished."""
        run_ids = self.index.run_ids()
        unfinished = set(run_ids) - {record.run for record in self.index.records(run_ids)}
        with ExitStack() as held:
            with self.store.guarding_claims(self.location):
                for abandoned in filter(self._is_abandoned, sorted(unfinished)):
                    self._release(abandoned)
                self.store.make_folder(self.folder(run_id))
                held.callback(self._try_to_release, run_id)
                held.enter_context(self.store.claim(f"{self.folder(run_id)}/{CLAIM}"))
            yield

    def prune(self, keep: int, spared: Collection[str], before: datetime) -> None:
        """Delete all but the newest finished runs, sparing any that finished after `before`."""
        for record in self.kept()[keep:]:
            folder = self.folder(record.run)
            if record.run in spared or record.started > before:
                continue
            names = self.store.names(folder)
            is_busy = CLAIM in names and self._may_be_running(record.run)
            # Read again for each run: it may have become the latest since its claim ended.
            if is_busy or record.run == self.latest_id():
                continue
            with suppress(AbsentError, UnknownFormatError):
                facts = self.run(record.run).facts
                if facts.finished and facts.finished < before:
                    # The manifest goes last, so that the next run can finish what a kill cut short.
                    self.store.remove(folder, [CLAIM, *facts.artifacts, MANIFEST])
            self.store.remove_if_empty(folder)

    def _may_be_running(self, run_id: str) -> bool:
        return self.store.may_be_claimed(f"{self.folder(run_id)}/{CLAIM}", start_of(run_id))

    def _is_abandoned(self, run_id: str) -> bool:
        if self._may_be_running(run_id):
            return False
        names = self.store.names(self.folder(run_id))
        return CLAIM in names or not names

    def _release(self, run_id: str) -> None:
        folder = self.folder(run_id)
        names = self.store.names(folder)
        partial = [] if MANIFEST in names else [name for name in names if name != CLAIM]
        # The claim goes last, so that the next run can finish what a kill cut short.
        self.store.remove(folder, [*partial, CLAIM])
        self.store.remove_if_empty(folder)

    def _try_to_release(self, run_id: str) -> None:
        # A later run clears what cannot be removed now, and the first error matters more.
        with suppress(Exception):
            self._release(run_id)
