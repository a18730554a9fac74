"""TrainingService."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from rootrule.baskets import MineOptions
from rootrule.errors import InvalidInput, NotFound, shown
from rootrule.options import TrainOptions
from rootrule.rule_set import RuleSet
from rootrule.v1 import training_pb2 as pb
from rootrule.v1 import training_pb2_grpc
from rootrule.wire.messages import from_message
from rootrule_service.learn.baskets.mining import check_mine_options
from rootrule_service.learn.merging.merge import check_is_tree
from rootrule_service.learn.methods import check_options
from rootrule_service.server import work
from rootrule_service.server.desk import Desk
from rootrule_service.server.host import Service
from rootrule_service.server.rpc import Context, read_chunks, read_header, read_parts, rpc
from rootrule_service.store.refs import Ref
from rootrule_service.store.store import Store

_MOST_MERGED = 1000
_WATCH_INTERVAL = 0.1


def training_service(store: Store, desk: Desk) -> Service:
    add = training_pb2_grpc.add_TrainingServiceServicer_to_server
    name = pb.DESCRIPTOR.services_by_name["TrainingService"].full_name
    return Service(name, partial(add, TrainingServicer(store, desk)))


class TrainingServicer(training_pb2_grpc.TrainingServiceServicer):
    def __init__(self, store: Store, desk: Desk) -> None:
        self._store = store
        self._desk = desk

    @rpc
    async def Train(
        self, requests: AsyncIterator[pb.TrainRequest], context: Context
    ) -> pb.TrainResponse:
        header: pb.TrainHeader = await read_header(requests, "header")
        options = from_message(header.options, TrainOptions)
        check_options(options)
        parent = await self._tree(options.merge_into) if options.merge_into else None

        async def receive() -> work.Work:
            upload = await read_chunks(requests)
            return partial(work.train, upload, options, header.source[:255], parent)

        asked = header.options.SerializeToString(deterministic=True)
        job = await self._desk.start_version("train", header, asked, receive, context)
        return pb.TrainResponse(job=job)

    @rpc
    async def Merge(
        self, requests: AsyncIterator[pb.MergeRequest], context: Context
    ) -> pb.MergeResponse:
        header: pb.MergeHeader = await read_header(requests, "header")
        if not 2 <= len(header.refs) <= _MOST_MERGED:
            raise InvalidInput(f"A merge takes a list of 2 to {_MOST_MERGED} references.")
        trees = [await self._tree(ref) for ref in header.refs]

        async def receive() -> work.Work:
            return partial(work.merge, (await read_parts(requests))["chunk"], trees, header.vote)

        asked = " ".join([header.vote, *sorted(header.refs)]).encode()
        job = await self._desk.start_version("merge", header, asked, receive, context)
        return pb.MergeResponse(job=job)

    @rpc
    async def Evaluate(
        self, requests: AsyncIterator[pb.EvaluateRequest], context: Context
    ) -> pb.EvaluateResponse:
        ref = Ref.parse(await read_header(requests, "rule_set"))
        rule_set = await asyncio.to_thread(self._store.get, ref)
        scoring = partial(work.evaluate, await read_chunks(requests), rule_set)
        return pb.EvaluateResponse(job=self._desk.start(f"evaluate {rule_set.ref}", scoring))

    @rpc
    async def Profile(
        self, requests: AsyncIterator[pb.ProfileRequest], context: Context
    ) -> pb.ProfileResponse:
        return pb.ProfileResponse(job=await self._study("profile a table", work.describe, requests))

    @rpc
    async def Screen(
        self, requests: AsyncIterator[pb.ScreenRequest], context: Context
    ) -> pb.ScreenResponse:
        return pb.ScreenResponse(job=await self._study("screen a table", work.screen, requests))

    @rpc
    async def Mine(
        self, requests: AsyncIterator[pb.MineRequest], context: Context
    ) -> pb.MineResponse:
        options = from_message(await read_header(requests, "options"), MineOptions)
        check_mine_options(options)
        parts = await read_parts(requests, "chunk")
        mining = partial(work.mine, parts["chunk"], parts["owners_chunk"], options)
        return pb.MineResponse(job=self._desk.start(f"mine {options.find}", mining))

    @rpc
    async def GetFindings(
        self, request: pb.GetFindingsRequest, context: Context
    ) -> AsyncIterator[pb.GetFindingsResponse]:
        job = await self._desk.require(request.id)
        if not job.chunks:
            raise NotFound(f"The job {shown(job.id)} has no table of findings, or not yet.")
        for chunk in job.chunks:
            yield pb.GetFindingsResponse(chunk=chunk)

    @rpc
    async def GetJob(self, request: pb.GetJobRequest, context: Context) -> pb.GetJobResponse:
        return pb.GetJobResponse(job=(await self._desk.require(request.id)).message())

    @rpc
    async def WatchJob(
        self, request: pb.WatchJobRequest, context: Context
    ) -> AsyncIterator[pb.WatchJobResponse]:
        job = await self._desk.require(request.id)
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
        jobs = [job.message() for job in self._desk.jobs.newest_first()]
        for job in jobs:
            job.ClearField("evaluation")
            job.ClearField("findings")
        return pb.ListJobsResponse(jobs=jobs)

    @rpc
    async def CancelJob(
        self, request: pb.CancelJobRequest, context: Context
    ) -> pb.CancelJobResponse:
        job = await self._desk.require(request.id)
        self._desk.jobs.cancel(job)
        return pb.CancelJobResponse(job=job.message())

    async def _tree(self, ref: str) -> RuleSet:
        tree = await asyncio.to_thread(self._store.tree, Ref.parse(ref))
        check_is_tree(tree)
        return tree

    async def _study(
        self, title: str, study: Callable[..., work.Findings], requests: AsyncIterator[Any]
    ) -> pb.Job:
        options = from_message(await read_header(requests, "options"), TrainOptions)
        check_options(options)
        return self._desk.start(title, partial(study, await read_chunks(requests), options))
