"""TrainingService."""

import asyncio
import hashlib
import uuid
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

import pyarrow as pa

from rootrule.errors import InvalidInput, NotFound, shown
from rootrule.options import TrainOptions
from rootrule.rule_set import RuleSet
from rootrule.v1 import training_pb2 as pb
from rootrule.v1 import training_pb2_grpc
from rootrule.wire.evaluations import evaluation_message
from rootrule.wire.messages import from_message
from rootrule.wire.tables import table_chunks, table_from
from rootrule_service.data.profile import profile
from rootrule_service.learn.merging.merge import check_is_tree
from rootrule_service.learn.methods import check_options
from rootrule_service.learn.screening import screen
from rootrule_service.learn.training import merge_stored, train
from rootrule_service.match.matcher import Matcher
from rootrule_service.match.scoring import evaluate
from rootrule_service.progress import Progress
from rootrule_service.server.host import Service
from rootrule_service.server.jobs import Job, Jobs
from rootrule_service.server.rpc import Context, author, read_chunks, read_header, rpc
from rootrule_service.store.refs import Ref, check_name
from rootrule_service.store.store import Request, Store

_Study = Callable[[pa.Table, TrainOptions, Progress], tuple[pa.Table, list[str]]]

_MOST_MERGED = 1000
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
        options = from_message(header.options, TrainOptions)
        check_options(options)
        parent = await self._tree(options.merge_into) if options.merge_into else None

        def learn(table: pa.Table, progress: Progress) -> RuleSet:
            return train(table, options, header.source[:255], progress, parent)

        asked = header.options.SerializeToString(deterministic=True)
        job = await self._new_version("train", header, asked, requests, learn, context)
        return pb.TrainResponse(job=job.message())

    @rpc
    async def Merge(
        self, requests: AsyncIterator[pb.MergeRequest], context: Context
    ) -> pb.MergeResponse:
        header: pb.MergeHeader = await read_header(requests, "header")
        if not 2 <= len(header.refs) <= _MOST_MERGED:
            raise InvalidInput(f"A merge takes a list of 2 to {_MOST_MERGED} references.")
        trees = [await self._tree(ref) for ref in header.refs]
        asked = " ".join([header.vote, *sorted(header.refs)]).encode()
        learn = partial(merge_stored, trees, header.vote or None)
        job = await self._new_version("merge", header, asked, requests, learn, context)
        return pb.MergeResponse(job=job.message())

    @rpc
    async def Evaluate(
        self, requests: AsyncIterator[pb.EvaluateRequest], context: Context
    ) -> pb.EvaluateResponse:
        ref = Ref.parse(await read_header(requests, "rule_set"))
        rule_set = await asyncio.to_thread(self._store.get, ref)
        upload = await read_chunks(requests)

        def work(progress: Progress) -> dict[str, Any]:
            result = evaluate(Matcher(rule_set), table_from(upload), progress.part(0, 1, "Scoring"))
            return {"evaluation": evaluation_message(result)}

        job = self._jobs.start(Job(str(uuid.uuid4()), f"evaluate {rule_set.ref}", ""), work)
        return pb.EvaluateResponse(job=job.message())

    @rpc
    async def Profile(
        self, requests: AsyncIterator[pb.ProfileRequest], context: Context
    ) -> pb.ProfileResponse:
        return pb.ProfileResponse(job=await self._study("profile a table", profile, requests))

    @rpc
    async def Screen(
        self, requests: AsyncIterator[pb.ScreenRequest], context: Context
    ) -> pb.ScreenResponse:
        return pb.ScreenResponse(job=await self._study("screen a table", screen, requests))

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
            job.ClearField("findings")
        return pb.ListJobsResponse(jobs=jobs)

    @rpc
    async def CancelJob(
        self, request: pb.CancelJobRequest, context: Context
    ) -> pb.CancelJobResponse:
        job = await self._require(request.id)
        self._jobs.cancel(job)
        return pb.CancelJobResponse(job=job.message())

    async def _tree(self, ref: str) -> RuleSet:
        tree = await asyncio.to_thread(self._store.tree, Ref.parse(ref))
        check_is_tree(tree)
        return tree

    async def _new_version(
        self,
        verb: str,
        header: pb.TrainHeader | pb.MergeHeader,
        asked: bytes,
        requests: AsyncIterator[Any],
        learn: Callable[[pa.Table, Progress], RuleSet],
        context: Context,
    ) -> Job:
        """Starts the job that stores what `learn` makes of the upload, unless it is a repeat."""
        name = check_name(header.name)
        request = _request(header.request_id, f"{verb} {name} ".encode() + asked, context)
        job = await self._find(request.id)
        if not job or job.has_failed:
            upload = await read_chunks(requests, optional=verb == "merge")

            def work(progress: Progress) -> dict[str, Any]:
                rule_set = learn(table_from(upload) if upload else None, progress.part(0, 0.98))
                progress.part(0.98, 1, "Storing")
                return {"ref": str(self._store.add(name, rule_set, request))}

            job = self._jobs.start(Job(request.id, f"{verb} {name}", request.digest), work)
        request.check_repeats(job.digest)
        return job

    async def _study(self, title: str, study: _Study, requests: AsyncIterator[Any]) -> pb.Job:
        options = from_message(await read_header(requests, "options"), TrainOptions)
        check_options(options)
        upload = await read_chunks(requests)

        def work(progress: Progress) -> dict[str, Any]:
            table, notes = study(table_from(upload), options, progress.part(0, 1, "Reading"))
            return {"findings": pb.Findings(table=b"".join(table_chunks(table)), notes=notes)}

        return self._jobs.start(Job(str(uuid.uuid4()), title, ""), work).message()

    async def _find(self, id: str) -> Job | None:
        if job := self._jobs.find(id):
            return job
        if stored := await asyncio.to_thread(self._store.fulfilled, id):
            job = Job(id, f"store {stored.ref}", stored.digest, stored.time)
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
