"""`optimist import`."""

import hashlib
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument

from optimist.cli.options import AsJson
from optimist.cli.output import err, out, print_json, progress
from optimist.cli.remote import LOCAL, Experiment, Remote, Url, content_of, path_of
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
        checked.seek(0)
        with progress("Importing", len(sizes)) as advance:
            for place, (rows, size) in enumerate(zip(checked, sizes, strict=True)):
                body = b'{"id":"%b","part":%d,"rows":[%b]}' % (digest.hexdigest().encode(), place, rows)
                outcome = content_of(remote.send("POST", f"{path_of(experiment)}/import", content=body))
                counts[outcome["status"]] += size
                advance()
    if not any(counts.values()):
        raise InputError(f"{file} has no results.")
    if results.ignored_context:
        err.print("This experiment takes no features, so the other columns were not used.")
    if as_json:
        print_json({"imported": counts["applied"], "already_imported": counts["duplicate"]})
    else:
        before = f" {counts['duplicate']:,} had been imported before." if counts["duplicate"] else ""
        out.print(f"Imported {counts['applied']:,} decisions.{before}")
