"""What each kind of job does. These functions take and give plain values, and touch no store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from rootrule.baskets import MineOptions
from rootrule.options import TrainOptions
from rootrule.rule_set import RuleSet
from rootrule.v1 import training_pb2 as pb
from rootrule.wire.evaluations import evaluation_message
from rootrule.wire.tables import table_chunks, table_from
from rootrule_service.data.profile import profile
from rootrule_service.exchange.document import read_document
from rootrule_service.learn import editing, screening, training
from rootrule_service.learn.baskets.mining import mine_baskets
from rootrule_service.match import scoring
from rootrule_service.match.matcher import Matcher
from rootrule_service.progress import Progress
from rootrule_service.store.drafts import Draft

Upload = bytes | bytearray


@dataclass(frozen=True)
class Findings:
    chunks: list[bytes]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, table: pa.Table, notes: list[str]) -> "Findings":
        return cls(list(table_chunks(table)), notes)


Result = Draft | Findings | pb.Evaluation
Work = Callable[[Progress], Result]


def train(
    upload: Upload, options: TrainOptions, source: str, parent: RuleSet | None, progress: Progress
) -> Draft:
    return Draft.of(*training.train(table_from(upload), options, source, progress, parent))


def merge(upload: Upload, trees: Sequence[RuleSet], vote: str, progress: Progress) -> Draft:
    return Draft.of(training.merge_stored(trees, vote or None, _table(upload), progress))


def import_rules(upload: Upload, document: Upload, source: str, progress: Progress) -> Draft:
    return Draft.of(*editing.edited(*read_document(document), _table(upload), source, progress))


def evaluate(upload: Upload, rule_set: RuleSet, progress: Progress) -> pb.Evaluation:
    progress = progress.part(0, 1, "Scoring")
    return evaluation_message(scoring.evaluate(Matcher(rule_set), table_from(upload), progress))


def describe(upload: Upload, options: TrainOptions, progress: Progress) -> Findings:
    return Findings.of(*profile(table_from(upload), options, progress.part(0, 1, "Reading")))


def screen(upload: Upload, options: TrainOptions, progress: Progress) -> Findings:
    return Findings.of(*screening.screen(table_from(upload), options, progress))


def mine(upload: Upload, owners: Upload, options: MineOptions, progress: Progress) -> Findings:
    progress = progress.part(0, 1, "Reading")
    return Findings.of(*mine_baskets(table_from(upload), _table(owners), options, progress))


def _table(upload: Upload) -> pa.Table | None:
    return table_from(upload) if upload else None
