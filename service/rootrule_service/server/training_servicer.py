"""TrainingService."""

import asyncio
import hashlib
import uuid
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from rootrule.errors import InvalidInput, NotFound, shown
from rootrule.options import TrainOptions
from rootrule.v1 import rule_set_pb2, training_pb2_grpc
from rootrule.v1 import training_pb2 as pb
from rootrule.wire.messages import from_message, to_message
from rootrule.wire.tables import table_from
from rootrule_service.learn.methods import with_defaults
from rootrule_service.learn.training import train
from rootrule_service.match.matcher import Matcher
from rootrule_service.match.scoring import score_table
from rootrule_service.progress import Progress
from rootrule_service.server.host import Service
from rootrule_service.server.jobs import Job, Jobs
from rootrule_service.server.rpc import Context, author, read_chunks, read_header, rpc
from rootrule_service.store.refs import Ref, check_name
from rootrule_service.store.store import Request, Store

_WATCH_INTERVAL = 0.1
_LONGEST_REQUEST_ID = 200


def training_service(store: Store, jobs: Jobs) -> Service:
    add = training_pb2_grpc.add_TrainingServiceServicer_to_server
    name = pb.DESCRIPTOR.services_by_name["TrainingService"].full_name
    return Service(name, partial(add, TrainingServicer(store, jobs)))


class TrainingServicer(training_pb2_grpc.TrainingServiceServicer):
    def __init__(self, store: Store, jobs: Jobs) -> None:
        self._store = store
        self._jobs = jobs

    @rpc
    async def Train(
        self, requests: AsyncIterator[pb.TrainRequest], context: Context
    ) -> pb.TrainResponse:
        header: pb.TrainHeader = await read_header(requests, "header")
        name, source = check_name(header.name), header.source[:255]
        options = with_defaults(from_message(header.options, TrainOptions))
        asked = name.encode() + b"@" + header.options.SerializeToString(deterministic=True)
        request = _request(header.request_id, asked, context)

        job = await self._find(request.id)
        if not job:
            upload = await read_chunks(requests)

            def work(progress: Progress) -> dict[str, Any]:
                rule_set = train(table_from(upload), options, source, progress.part(0, 0.98))
                progress.part(0.98, 1, "Storing")
                return {"ref": str(self._store.add(name, rule_set, request))}

            job = self._jobs.start(Job(request.id, f"train {name}", request.digest), work)
        request.check_repeats(job.digest)
        return pb.TrainResponse(job=job.message())

    @rpc
    async def Evaluate(
        self, requests: AsyncIterator[pb.EvaluateRequest], context: Context
    ) -> pb.EvaluateResponse:
        ref = Ref.parse(await read_header(requests, "rule_set"))
        rule_set = await asyncio.to_thread(self._store.get, ref)
        upload = await read_chunks(requests)

        def work(progress: Progress) -> dict[str, Any]:
            scoring = progress.part(0, 1, "Scoring")
            result = score_table(Matcher(rule_set), table_from(upload), scoring)
            evaluation = pb.Evaluation(
                ref=rule_set.ref,
                scores=to_message(result.scores, rule_set_pb2.Scores),
                tp=result.tp,
                fp=result.fp,
                notes=result.notes,
            )
            return {"evaluation": evaluation}

        job = self._jobs.start(Job(str(uuid.uuid4()), f"evaluate {rule_set.ref}", ""), work)
        return pb.EvaluateResponse(job=job.message())

    @rpc
    async def GetJob(self, request: pb.GetJobRequest, context: Context) -> pb.GetJobResponse:
        return pb.GetJobResponse(job=(await self._require(request.id)).message())

    @rpc
    async def WatchJob(
        self, request: pb.WatchJobRequest, context: Context
    ) -> AsyncIterator[pb.WatchJobResponse]:
        job = await self._require(request.id)
        ended = asyncio.wrap_future(job.ended)
        sent = None
        while True:
            now = job.message()
            if now != sent:
                yield pb.WatchJobResponse(job=now)
                sent = now
            if now.WhichOneof("result"):
                return
            await asyncio.wait([ended], timeout=_WATCH_INTERVAL)

    @rpc
    async def ListJobs(self, request: pb.ListJobsRequest, context: Context) -> pb.ListJobsResponse:
        jobs = [job.message() for job in self._jobs.newest_first()]
        for job in jobs:
            job.ClearField("evaluation")
        return pb.ListJobsResponse(jobs=jobs)

    @rpc
    async def CancelJob(
        self, request: pb.CancelJobRequest, context: Context
    ) -> pb.CancelJobResponse:
        job = await self._require(request.id)
        self._jobs.cancel(job)
        return pb.CancelJobResponse(job=job.message())

    async def _find(self, id: str) -> Job | None:
        if job := self._jobs.find(id):
            return job
        if stored := await asyncio.to_thread(self._store.fulfilled, id):
            job = Job(id, f"train {stored.ref.name}", stored.digest, stored.time)
            job.succeed({"ref": str(stored.ref)})
        return job

    async def _require(self, id: str) -> Job:
        if job := await self._find(id):
            return job
        raise NotFound(
            f"There is no job {shown(id)}. If the server restarted while it ran, nothing was "
            "stored: start it again."
        )


def _request(id: str, asked: bytes, context: Context) -> Request:
    if len(id) > _LONGEST_REQUEST_ID or not id.isprintable():
        raise InvalidInput(f"A request id is up to {_LONGEST_REQUEST_ID} printable characters.")
    return Request(id or str(uuid.uuid4()), hashlib.sha256(asked).hexdigest(), author(context))
