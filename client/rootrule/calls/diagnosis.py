"""Diagnosing records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from rootrule import diagnosing
from rootrule.channel import translated
from rootrule.diagnosis import Diagnosis
from rootrule.rule_set import RuleSet
from rootrule.schema import Description
from rootrule.v1 import diagnosis_pb2
from rootrule.wire.messages import from_message
from rootrule.wire.records import Record, diagnose_request, diagnosis_from

if TYPE_CHECKING:
    import pandas as pd

from rootrule.calls.connection import Connection
from rootrule.wire.rule_sets import from_pieces


class DiagnosisCalls(Connection):
    def diagnose(self, ref: str, record: Record, *, id: str = "") -> Diagnosis:
        """Diagnoses one record. Branch on the answer's status before acting on its outcome."""
        request = diagnose_request(ref, record, id)
        with translated(self.diagnosis_address):
            return diagnosis_from(self._diagnosis.Diagnose(request, self._timeout, self._metadata))

    def diagnose_stream(self, ref: str, records: Iterable[Record]) -> Iterator[Diagnosis]:
        """Diagnoses records as they come, in order. A bad one gets `Status.ERROR`."""
        stream = diagnosing.RecordStream(ref)
        failures: list[Exception] = []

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
            return from_pieces(self._diagnosis.FetchRuleSet(request, self._timeout, self._metadata))
