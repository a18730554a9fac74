"""`rootrule rules report`, `export` and `import`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import rootrule
from rootrule.cli.connection import JsonOption, RefArgument, connected
from rootrule.cli.files import reads_files
from rootrule.cli.learning import NameOption, ReportOption, RequestIdOption, print_stored
from rootrule.cli.output import print_json, progress_bar, say
from rootrule.cli.views import DEFAULT_LIMIT, LimitOption

_Output = Annotated[Path | None, typer.Option("--output", "-o", help="The file to write.")]


@connected
def report(
    client: "rootrule.Client", ref: RefArgument, output: _Output = None, as_json: JsonOption = False
) -> None:
    """Write a version's report: one HTML file, NAME@VERSION.html unless another is named."""
    exact = client.get(ref).ref
    client.report(exact, output := output or Path(f"{exact}.html"))
    if as_json:
        print_json({"ref": exact, "file": str(output)})
    else:
        say(f"The report is {output}.")


@connected
def export(
    client: "rootrule.Client",
    ref: RefArgument,
    output: _Output = None,
    format: Annotated[
        str | None, typer.Option(help="json, csv or sql. By default the file's ending, or json.")
    ] = None,
    dialect: Annotated[str | None, typer.Option(help="For SQL: sqlite or postgresql.")] = None,
    table: Annotated[str | None, typer.Option(help="For SQL: the table of records.")] = None,
    column: Annotated[
        list[str] | None, typer.Option(help="For SQL: a column to give beside each answer.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a version as JSON, CSV or SQL, or write it to a file."""
    format = format or ("json" if as_json else None)
    text = client.export(
        ref, output, format=format, dialect=dialect, table=table, columns=column or ()
    )
    if not output:
        # As bytes, since a file made with ">" must be UTF-8 whatever the console's encoding.
        sys.stdout.buffer.write(text.encode())
    elif as_json:
        print_json({"file": str(output)})
    else:
        say(f"Wrote {output}.")


@reads_files
@connected
def import_(
    client: "rootrule.Client",
    document: Annotated[Path, typer.Argument(help="An exported JSON file, edited or not.")],
    name: NameOption,
    data: Annotated[
        str | None, typer.Option(help="A file with true outcomes, to measure the rules again.")
    ] = None,
    report: ReportOption = None,
    request_id: RequestIdOption = None,
    limit: LimitOption = DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """Check an exported JSON file, and store it as a new version."""
    with progress_bar() as show:
        rule_set = client.import_rules(
            document, name=name, data=data, request_id=request_id, on_progress=show
        )
    print_stored(client, rule_set, limit, as_json, report)
