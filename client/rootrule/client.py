"""The SDK's blocking client."""

from __future__ import annotations

import builtins
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

import grpc

from rootrule import diagnosing
from rootrule.channel import CHANNEL_OPTIONS, DEFAULT_TIMEOUT, call_metadata, translated
from rootrule.diagnosis import Diagnosis
from rootrule.errors import Error, InvalidInput, shown
from rootrule.evaluation import Evaluation, NumericEvaluation
from rootrule.jobs import Job, JobInfo, OnProgress
from rootrule.options import Options, ReadingOptions, ScreenOptions, TrainOptions
from rootrule.rule_set import RuleSet
from rootrule.schema import Description
from rootrule.v1 import diagnosis_pb2, rule_set_pb2, store_pb2, training_pb2
from rootrule.v1.diagnosis_pb2_grpc import DiagnosisServiceStub
from rootrule.v1.store_pb2_grpc import RuleStoreServiceStub
from rootrule.v1.training_pb2_grpc import TrainingServiceStub
from rootrule.versions import Diff, Event, NameInfo, VersionInfo
from rootrule.wire import rule_sets
from rootrule.wire.evaluations import evaluation_from
from rootrule.wire.messages import from_message, to_message
from rootrule.wire.records import Record, diagnose_request, diagnosis_from

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


def connect(
    address: str | None = None,
    *,
    diagnosis: str | None = None,
    token: str | None = None,
    author: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Client:
    """Connects to running services.

    `address` is the training service's "host:port". Give `diagnosis` too when that service
    runs apart, or alone to diagnose only. `author` goes into the history, and defaults to the
    user's login name. `timeout`, in seconds, bounds each call that carries no table.
    """
    return Client(address, diagnosis, token=token, author=author, timeout=timeout)


class Client:
    """Trains, manages and diagnoses. One client may be shared between threads."""

    def __init__(
        self,
        address: str | None,
        diagnosis: str | None = None,
        *,
        token: str | None = None,
        author: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        on_close: Callable[[], None] = lambda: None,
    ) -> None:
        self.address = address or diagnosis or ""
        self.diagnosis_address = diagnosis or self.address
        if not self.address:
            raise InvalidInput('Give the address of a server, such as "localhost:50051".')
        self._channels = {
            target: grpc.insecure_channel(target, CHANNEL_OPTIONS)
            for target in {self.address, self.diagnosis_address}
        }
        self._training = TrainingServiceStub(self._channels[self.address])
        self._store = RuleStoreServiceStub(self._channels[self.address])
        self._diagnosis = DiagnosisServiceStub(self._channels[self.diagnosis_address])
        self._metadata = call_metadata(token, author)
        self._timeout = timeout
        self._on_close = on_close

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()
        self._on_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Training

    def train(
        self,
        data: Any,
        *,
        target: str,
        name: str,
        request_id: str | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[Options],
    ) -> RuleSet:
        """Learns rules for `target`, and stores them as the next version of `name`.

        `data` is a CSV or Parquet path, a DataFrame, an Arrow table or a list of records.
        Repeating a `request_id` gives the first result, and stores nothing more.
        """
        job = self.start_training(data, target=target, name=name, request_id=request_id, **options)
        return _wait(job, on_progress)

    def start_training(
        self,
        data: Any,
        *,
        target: str,
        name: str,
        request_id: str | None = None,
        **options: Unpack[Options],
    ) -> Job[RuleSet]:
        """Like `train`, but returns once the table is uploaded."""
        from rootrule.reading import source_name

        header = training_pb2.TrainHeader(
            request_id=str(request_id or uuid.uuid4()),
            name=str(name),
            options=_options(target, options, Options),
            source=source_name(data),
        )
        job = self._upload(self._training.Train, training_pb2.TrainRequest, data, header=header)
        return self.job(job.id)

    def merge(
        self,
        refs: Sequence[str],
        *,
        name: str,
        validation: Any = None,
        vote: str | None = None,
        request_id: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> RuleSet:
        """Merges stored trees, and stores the result as the next version of `name`.

        With `validation`, a table that holds the true outcomes, options that don't help are
        pruned. `vote` is "pooled" or "strong".
        """
        header = training_pb2.MergeHeader(
            request_id=str(request_id or uuid.uuid4()),
            name=str(name),
            refs=[refs] if isinstance(refs, str) else map(str, refs),
            vote=str(vote or ""),
        )
        request = training_pb2.MergeRequest
        if validation is None:
            job = self._call(self._training.Merge, iter([request(header=header)])).job
        else:
            job = self._upload(self._training.Merge, request, validation, header=header)
        return _wait(self.job(job.id), on_progress)

    def profile(
        self, data: Any, *, on_progress: OnProgress | None = None, **options: Unpack[ReadingOptions]
    ) -> pd.DataFrame:
        """A row per column: its type, distribution, gaps and outliers. See `.attrs["notes"]`."""
        message = _options("", options, ReadingOptions)
        job = self._upload(
            self._training.Profile, training_pb2.ProfileRequest, data, options=message
        )
        return _wait(self._job(job.id, _findings), on_progress)

    def screen(
        self,
        data: Any,
        *,
        target: str,
        on_progress: OnProgress | None = None,
        **options: Unpack[ScreenOptions],
    ) -> pd.DataFrame:
        """Tests each column against the target, strongest first. See `.attrs["notes"]`."""
        message = _options(target, options, ScreenOptions)
        job = self._upload(self._training.Screen, training_pb2.ScreenRequest, data, options=message)
        return _wait(self._job(job.id, _findings), on_progress)

    def evaluate(
        self, ref: str, data: Any, *, on_progress: OnProgress | None = None
    ) -> Evaluation | NumericEvaluation:
        """Scores a version on a table that holds the true outcomes."""
        request = training_pb2.EvaluateRequest
        job = self._upload(self._training.Evaluate, request, data, rule_set=str(ref))
        return _wait(self._job(job.id, self._evaluation), on_progress)

    def jobs(self) -> builtins.list[JobInfo]:
        """The server's unfinished and recent jobs, newest first."""
        response = self._call(self._training.ListJobs, training_pb2.ListJobsRequest())
        return [from_message(job, JobInfo) for job in response.jobs]

    def job(self, id: str) -> Job[RuleSet]:
        """A handle on a training job that was started elsewhere. Its id is its request id."""
        return self._job(id, lambda ended: self.get(ended.ref))

    # Diagnosis

    def diagnose(self, ref: str, record: Record, *, id: str = "") -> Diagnosis:
        """Diagnoses one record. Branch on the answer's status before acting on its outcome."""
        request = diagnose_request(ref, record, id)
        with translated(self.diagnosis_address):
            return diagnosis_from(self._diagnosis.Diagnose(request, self._timeout, self._metadata))

    def diagnose_stream(self, ref: str, records: Iterable[Record]) -> Iterator[Diagnosis]:
        """Diagnoses records as they come, in order. A bad one gets `Status.ERROR`."""
        stream = diagnosing.RecordStream(ref)
        failures: builtins.list[Exception] = []

        def requests() -> Iterator[diagnosis_pb2.DiagnoseStreamRequest]:
            # gRPC runs this on a thread of its own, and would hide the caller's exception.
            try:
                yield from map(stream.request, records)
            except Exception as failure:
                failures.append(failure)

        with translated(self.diagnosis_address):
            responses = self._diagnosis.DiagnoseStream(requests(), metadata=self._metadata)
            yield from map(stream.diagnosis, responses)
        if failures:
            raise failures[0]

    def diagnose_table(self, ref: str, data: Any) -> pd.DataFrame:
        """A row per record, in order: status, outcome, probability, rule, rule_text, notes, ref."""
        if diagnosing.is_uneven(data):
            exact = self.describe(ref).ref
            return diagnosing.frame_of(self.diagnose_stream(exact, data), exact)
        requests = diagnosing.table_requests(ref, data)
        with translated(self.diagnosis_address):
            responses = self._diagnosis.DiagnoseTable(requests, metadata=self._metadata)
            return diagnosing.answer_frame(responses, data)

    def describe(self, ref: str) -> Description:
        """The fields that a caller must send, with their types and known values."""
        request = diagnosis_pb2.DescribeRuleSetRequest(rule_set=str(ref))
        with translated(self.diagnosis_address):
            response = self._diagnosis.DescribeRuleSet(request, self._timeout, self._metadata)
        return from_message(response, Description)

    def fetch(self, ref: str) -> RuleSet:
        """Like `get`, but from the diagnosis service: the version that it serves."""
        request = diagnosis_pb2.FetchRuleSetRequest(rule_set=str(ref))
        with translated(self.diagnosis_address):
            return _rule_set(self._diagnosis.FetchRuleSet(request, self._timeout, self._metadata))

    # The store

    def get(self, ref: str) -> RuleSet:
        request = store_pb2.GetRuleSetRequest(ref=str(ref))
        return _rule_set(self._stream(self._store.GetRuleSet, request))

    def list(self) -> builtins.list[NameInfo]:
        responses = self._stream(self._store.ListRuleSets, store_pb2.ListRuleSetsRequest())
        return [from_message(response.name, NameInfo) for response in responses]

    def versions(self, name: str) -> builtins.list[VersionInfo]:
        """Oldest first."""
        request = store_pb2.ListVersionsRequest(name=str(name))
        responses = self._stream(self._store.ListVersions, request)
        return [from_message(response.version, VersionInfo) for response in responses]

    def diff(self, a: str, b: str) -> Diff:
        """What changes from version `a` to version `b`."""
        request = store_pb2.DiffRuleSetsRequest(old=str(a), new=str(b))
        diff = self._call(self._store.DiffRuleSets, request)
        old, new = self.get(diff.old).rules, self.get(diff.new).rules
        pairs = zip(diff.changed_from, diff.changed_to, strict=True)
        return Diff(
            old=diff.old,
            new=diff.new,
            added=[new[position] for position in diff.added],
            removed=[old[position] for position in diff.removed],
            changed=[(old[before], new[after]) for before, after in pairs],
            breaking=builtins.list(diff.breaking),
        )

    def promote(self, ref: str, *, alias: str = "production", force: bool = False) -> Event:
        """Makes a version live. One that needs new fields or has another target needs `force`."""
        request = store_pb2.MoveAliasRequest(ref=str(ref), alias=str(alias), force=bool(force))
        return from_message(self._call(self._store.MoveAlias, request).event, Event)

    def rollback(self, name: str, *, alias: str = "production") -> Event:
        """Undoes the latest promotion. Each further call goes one further back."""
        request = store_pb2.RollBackRequest(name=str(name), alias=str(alias))
        return from_message(self._call(self._store.RollBack, request).event, Event)

    def retire(self, name: str) -> None:
        """Stops serving a name, and keeps its versions. A promotion brings it back."""
        self._call(self._store.Retire, store_pb2.RetireRequest(name=str(name)))

    def history(self, name: str, *, at: datetime | str | None = None) -> builtins.list[Event]:
        """What happened to a name, oldest first.

        With `at`, only the events that made each version live that was live then. A time
        without a zone is local.
        """
        request = store_pb2.GetHistoryRequest(name=str(name))
        if at is not None:
            try:
                request.at.FromDatetime(datetime.fromisoformat(str(at)).astimezone())
            except (ValueError, OverflowError):
                raise InvalidInput(f"{shown(at)} is no time like 2026-03-01 14:30.") from None
        responses = self._stream(self._store.GetHistory, request)
        return [from_message(response.event, Event) for response in responses]

    def _call(self, method: Callable[..., T], request: object) -> T:
        with translated(self.address):
            return method(request, self._timeout, self._metadata)

    def _stream(self, method: Callable[..., Iterable[T]], request: object) -> builtins.list[T]:
        with translated(self.address):
            return builtins.list(method(request, self._timeout, self._metadata))

    def _upload(
        self, method: Callable[..., Any], request: Callable[..., object], data: Any, **header: Any
    ) -> training_pb2.Job:
        from rootrule.reading import read_table
        from rootrule.wire.tables import table_chunks

        chunks = (request(chunk=chunk) for chunk in table_chunks(read_table(data)))
        with translated(self.address):
            job: training_pb2.Job = method(
                chain([request(**header)], chunks), metadata=self._metadata
            ).job
        return job

    def _job(self, id: str, collect: Callable[[training_pb2.Job], T]) -> Job[T]:
        return Job(id, self._training, self.address, self._metadata, collect)

    def _evaluation(self, job: training_pb2.Job) -> Evaluation | NumericEvaluation:
        return evaluation_from(job.evaluation, self.get(job.evaluation.ref))


def _options(target: str, keywords: Mapping[str, Any], allowed: type) -> rule_set_pb2.TrainOptions:
    options = TrainOptions.from_keywords(target, keywords, allowed)
    return to_message(options, rule_set_pb2.TrainOptions)


def _findings(job: training_pb2.Job) -> pd.DataFrame:
    from rootrule.wire.tables import table_from

    frame: pd.DataFrame = table_from(job.findings.table).to_pandas()
    frame.attrs["notes"] = list(job.findings.notes)
    return frame


def _wait(job: Job[T], on_progress: OnProgress | None) -> T:
    try:
        return job.result(on_progress=on_progress)
    except KeyboardInterrupt:
        with suppress(Error):
            job.cancel()
        raise


def _rule_set(responses: Iterable[Any]) -> RuleSet:
    pieces = list(responses)
    return rule_sets.parse(b"".join(piece.chunk for piece in pieces), pieces[0].ref)
