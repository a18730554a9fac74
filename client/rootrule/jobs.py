"""A handle on work that runs in the training service."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Generic, TypeVar

from rootrule.channel import DEFAULT_TIMEOUT, Metadata, translated
from rootrule.errors import Timeout, error_for
from rootrule.v1 import training_pb2 as pb
from rootrule.v1.training_pb2_grpc import TrainingServiceStub
from rootrule.wire.messages import from_message

T = TypeVar("T")


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class JobInfo:
    id: str
    title: str
    state: JobState
    stage: str
    progress: float
    """From 0 to 1."""
    created_at: datetime


OnProgress = Callable[[JobInfo], None]


class Job(Generic[T]):
    def __init__(
        self,
        id: str,
        stub: TrainingServiceStub,
        address: str,
        metadata: Metadata,
        collect: Callable[[pb.Job], T],
    ) -> None:
        self.id = id
        self._stub = stub
        self._address = address
        self._metadata = metadata
        self._collect = collect

    def info(self) -> JobInfo:
        """Asks the server where the job stands."""
        with translated(self._address):
            response = self._stub.GetJob(
                pb.GetJobRequest(id=self.id), metadata=self._metadata, timeout=DEFAULT_TIMEOUT
            )
        return from_message(response.job, JobInfo)

    @property
    def state(self) -> JobState:
        return self.info().state

    @property
    def progress(self) -> float:
        """From 0 to 1."""
        return self.info().progress

    def cancel(self) -> None:
        """Asks the job to stop. If it is already storing its version, it still succeeds."""
        with translated(self._address):
            self._stub.CancelJob(
                pb.CancelJobRequest(id=self.id), metadata=self._metadata, timeout=DEFAULT_TIMEOUT
            )

    def result(self, timeout: float | None = None, *, on_progress: OnProgress | None = None) -> T:
        """Waits for the job, and returns its result or raises its error."""
        for job in self._watch(timeout):
            if on_progress:
                on_progress(from_message(job, JobInfo))
        if job.HasField("failure"):
            raise error_for(job.failure.code, job.failure.message)
        return self._collect(job)

    def _watch(self, timeout: float | None) -> Iterator[pb.Job]:
        request = pb.WatchJobRequest(id=self.id)
        try:
            with translated(self._address):
                for update in self._stub.WatchJob(request, timeout, self._metadata):
                    yield update.job
        except Timeout:
            raise Timeout(f"Job {self.id} is still running. Wait again, or cancel it.") from None
