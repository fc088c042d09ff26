"""`optimist import`."""

import hashlib
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument

from optimist.cli.options import AsJson
from optimist.cli.output import counted, err, out, print_json, printable, progress
from optimist.cli.remote import LOCAL, Experiment, Remote, ServiceError, Url, content_of, path_of
from optimist.errors import InputError


def import_results(
    experiment: Experiment,
    file: Annotated[Path, Argument(help="Rows (arm, reward, features) or totals (arm, decisions, rewards).")],
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Warm-start an experiment from past results. A bad file changes nothing, and the same data counts once."""
    from optimist.analysis.past import Results
    from optimist.experiment.definition import Definition

    remote = Remote(url)
    summary = remote.call("GET", path_of(experiment))
    stored = {"config": summary["config"], "shape": summary["shape"], "slots": list(summary["arms"])}
    results = Results(file, Definition.model_validate(stored), has_decisions=summary["decisions"] > 0)

    digest, counts = hashlib.sha256(), {"applied": 0, "duplicate": 0}
    sizes = []  # the decisions in each part
    with tempfile.TemporaryFile() as checked:
        with progress("Checking", 1) as advance:
            for part in results.parts(advance):
                line = ",".join(row.model_dump_json() for row in part).encode() + b"\n"
                digest.update(line)
                checked.write(line)
                sizes.append(sum(row.count for row in part))
        if results.first_id and _is_own(remote, experiment, str(results.first_id)):
            raise InputError(f"{file} is this experiment's own log, so its decisions are counted already.")
        checked.seek(0)
        with progress("Importing", len(sizes)) as advance:
            for place, (rows, size) in enumerate(zip(checked, sizes, strict=True)):
                body = b'{"id":"%b","part":%d,"rows":[%b]}' % (digest.hexdigest().encode(), place, rows)
                outcome = content_of(remote.send("POST", f"{path_of(experiment)}/import", content=body))
                counts[outcome["status"]] += size
                advance()
    if not any(counts.values()):
        raise InputError(f"{file} has no results.")
    if results.unused:
        unused = printable(", ".join(sorted(results.unused)))
        err.print(f"This experiment takes no features, so these columns were not used: {unused}.")
    if as_json:
        print_json({"imported": counts["applied"], "already_imported": counts["duplicate"]})
    else:
        before = f" {counts['duplicate']:,} had been imported before." if counts["duplicate"] else ""
        out.print(f"Imported {counted(counts['applied'], 'decision')}.{before}")


def _is_own(remote: Remote, experiment: str, decision_id: str) -> bool:
    """Whether the experiment issued that id, and has not been reset since."""
    try:
        remote.send("GET", f"{path_of(experiment)}/log", params={"after": decision_id, "limit": 1})
    except ServiceError as error:
        if error.status not in (404, 410, 422):
            raise
        return error.status == 410  # the id is good, but the log has moved on
    return True
