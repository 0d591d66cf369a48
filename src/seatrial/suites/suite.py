"""A suite, as the user writes it."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from seatrial.clients.llm.litellm import litellm
from seatrial.clients.llm.model import Model
from seatrial.core.case import Case, Dataset, column_key
from seatrial.core.errors import BadInput
from seatrial.core.settings import Settings
from seatrial.core.spec.base import Spec, Text, as_list
from seatrial.core.spec.schedule import NightlySchedule
from seatrial.core.spec.yaml import YamlFile
from seatrial.core.util.text import counted, quoted, some
from seatrial.core.workspace import Workspace
from seatrial.datasets.columns import ColumnType, Role
from seatrial.datasets.formats.beir import import_beir
from seatrial.datasets.formats.detect import as_written
from seatrial.datasets.formats.json import as_row
from seatrial.datasets.from_rows import Imported, import_file, import_rows
from seatrial.datasets.revisions import erased_keys, load_dataset
from seatrial.evaluators.registry import AnyEvaluator
from seatrial.retrieval.source import CollectionSource
from seatrial.store.library import split_ref
from seatrial.suites.gate import Gate
from seatrial.targets.base import Target
from seatrial.targets.registry import AnyTarget

DEFAULT_JUDGES = {
    "openai": "openai/gpt-5.4-mini",
    "anthropic": "anthropic/claude-haiku-4-5",
    "gemini": "gemini/gemini-3.5-flash",
}
FORMER_DEFAULT_JUDGE = {"model": "openai/gpt-5.4-mini"}  # as 0.1 stored it, named or not


def default_judge(targets: Iterable[Target] = ()) -> Model | None:
    """SEATRIAL_JUDGE_MODEL, or a fast model of a provider that already gets the cases."""
    if named := os.environ.get("SEATRIAL_JUDGE_MODEL"):
        return Model(model=named)
    hosted = [model for target in targets for model in target.models() if not model.endpoint]
    for provider, judge in DEFAULT_JUDGES.items():
        for model in hosted:
            if _provider_of(model.model) == provider:
                return Model(model=judge, **model.connection)
    return None


def _provider_of(model: str) -> str | None:
    if "/" in model:
        return model.partition("/")[0]
    with suppress(Exception):  # an unknown model is refused later, with a hint
        return str(litellm().get_llm_provider(model)[1])
    return None


class CaseSource(Spec):
    file: Text | None = Field(None, description="Relative to the suite file.")
    dataset: Text | None = Field(None, description="NAME or NAME@REVISION.")
    rows: list[Annotated[Any, BeforeValidator(as_written)]] | None = Field(
        None, description="The cases themselves."
    )
    qrels: Text | None = Field(
        None, description="BEIR or TREC relevance judgments for the queries in `file`."
    )
    columns: dict[Role, Text] = Field({}, description="The column that plays each role.")
    types: dict[str, ColumnType] = Field({}, description="Columns to convert and check.")

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"file": given}
        return {"rows": given} if isinstance(given, list) else given

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.file, self.dataset, self.rows].count(None) != 2:
            raise ValueError("give one of file, dataset, or a list of cases.")
        if self.dataset is not None and (self.columns or self.types):
            raise ValueError("a saved dataset got its columns and types when it was pushed.")
        if self.qrels is not None and self.file is None:
            raise ValueError("qrels needs `file`, the queries that it judges.")
        return self

    def saved(self, workspace: Workspace, outputs: Collection[str] = ()) -> Dataset | None:
        if self.dataset is None:
            return None
        dataset = load_dataset(workspace, *split_ref(self.dataset))
        name = f"{dataset.name}@{dataset.revision}"
        if gone := erased_keys(workspace, dataset.name, dataset.revision):
            raise BadInput(
                f"The text of {counted(len(gone), 'case')} of {name} was deleted on request "
                f"({some(gone)}), so it cannot be run. Use a later revision."
            )
        self.check_outputs(dataset.cases[0], outputs)
        return dataset

    def check_outputs(self, case: Case, outputs: Collection[str]) -> None:
        """A dataset's columns got their roles before any suite said which hold answers."""
        for column in outputs:
            if case.aliases.get(column_key(column)) == "expected":
                raise BadInput(
                    f"In {self.dataset}, {quoted(column)} is the expected answer, so as a recorded "
                    "answer it would be graded against itself. Push the dataset again with "
                    "--columns expected=OTHER_COLUMN, or --columns expected= for none."
                )

    def read(self, document: YamlFile, folder: Path, outputs: Collection[str]) -> Imported:
        columns = {str(role): name for role, name in self.columns.items()}
        if self.file is not None:
            path = folder / Path(self.file).expanduser()
            if self.qrels is not None:
                return import_beir(path, folder / Path(self.qrels).expanduser())
            return import_file(path, columns, outputs, self.types, folder)
        if self.rows is None:
            raise BadInput("These cases are a saved dataset.")
        rows = (
            as_row(document.where("cases", "rows", index), as_written(row))
            for index, row in enumerate(self.rows)
        )
        return import_rows(rows, document.name, columns, outputs, self.types, folder, start=folder)


class Suite(Spec):
    name: Text = Field(
        min_length=1, max_length=100, description="Groups the suite's runs and verdicts."
    )
    description: Text = Field("", description="What the suite is for.")
    cases: CaseSource = Field(description="A path, the cases themselves, or where they come from.")
    collections: dict[str, CollectionSource] = Field({}, description="Documents, by name.")
    targets: dict[str, AnyTarget] = Field(
        min_length=1,
        description="By name. The first is the baseline, and the others are candidates.",
    )
    evaluators: Annotated[tuple[AnyEvaluator, ...], BeforeValidator(as_list)] = Field(
        (), description="They grade every case. A saved one is NAME or NAME@VERSION."
    )
    judge: Model | None = Field(
        None,
        description="The model of each judge that names none. By default, a fast model of "
        "OpenAI, Anthropic or Gemini, if a target uses that provider.",
    )
    qualifications: Text | None = Field(
        None, description="A file from `seatrial judges export`, relative to the suite file."
    )
    gate: Gate = Field(Gate(), description="What a candidate must do to ship.")
    settings: Settings = Field(Settings(), description="How calls are made.")
    schedule: NightlySchedule | None = Field(
        None, description="When it runs against its pinned baseline."
    )
    imported_from: dict[str, Text | list[Text]] = Field(
        {},
        description="Each file that an import copied from, with its fingerprint, and each glob, "
        "with its files. A change to one, or a new match, stops a run.",
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_sections_are_absent(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("a suite has the keys name, cases and targets. Try: seatrial init")
        return {key: value for key, value in given.items() if value is not None}

    @field_validator("name")
    @classmethod
    def _one_line(cls, name: str) -> str:
        if not name.isprintable():
            raise ValueError("should be one line of ordinary text.")
        return name

    @property
    def output_columns(self) -> tuple[str, ...]:
        components = (*self.targets.values(), *self.evaluators)
        return tuple(dict.fromkeys(name for each in components for name in each.output_columns()))

    def frozen(self, dataset: str, revision: int) -> Self:
        """A schedule is left out: it may hold a webhook's address, and decides no result."""
        cases = {"dataset": f"{dataset}@{revision}"}
        return self.replace(cases=cases, schedule=None, imported_from={})

    def definition(self, folder: str) -> dict[str, Any]:
        """As a frozen suite is stored. Its judge is in full, unlike FORMER_DEFAULT_JUDGE."""
        judge = self.judge and self.judge.model_dump(mode="json")
        return self.spec() | {"judge": judge, "folder": folder}
