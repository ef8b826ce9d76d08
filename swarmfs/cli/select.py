"""`swarmfs select`."""

import sys
from argparse import Namespace
from dataclasses import replace

import numpy as np

from swarmfs.assessment.nested import nested_evaluate
from swarmfs.cli import console, inputs
from swarmfs.cli.cluster import open_client
from swarmfs.cli.destinations import as_path, check_run, start_saving
from swarmfs.cli.settings import build_selector, order_classes
from swarmfs.report import folder
from swarmfs.report.findings import Findings
from swarmfs.report.result import as_json, build_result
from swarmfs.report.text import held_out_lines, selection_lines

_OUTER_FOLDS = 5


def run(args: Namespace) -> int:
    check_run(args, folder.NAMES, [args.file, args.labels], ["", ".nested"])
    table = inputs.read(args, args.file)
    inputs.introduce(args, table)
    classes = None if args.positive is None else order_classes(table, args.positive)
    y = table.y if classes is None else table.y == classes[1]
    outer_cv = (args.outer_cv or _OUTER_FOLDS) if args.held_out else None
    selector = build_selector(args, table)
    selector.plan()  # refuses bad settings before any folder or worker exists
    problem = selector.problem(table.X, y, table.groups)
    backend, scoring = problem.engine.name, problem.metric.name
    saving = start_saving(args, [(selector, problem)], outer_cv)
    del problem
    if saving.has_progress:
        inputs.tell(args, f"Resuming from {saving.path}.")

    results = sys.stderr if args.json else sys.stdout
    with open_client(args, backend) as client:
        selector.set_params(client=client, checkpoint=saving.path).fit(table.X, y, table.groups)
        findings = Findings(table, selector, scoring, outer_cv, args.preset, *inputs.facts_and_doubts(table))
        if not (args.json and args.quiet):
            console.show(*selection_lines(findings), stream=results)
        if outer_cv is not None:
            _evaluate(findings, y, classes)
        result = build_result(findings)
        if not (args.json and args.quiet):
            console.show(*held_out_lines(findings), stream=results)
        if args.json:
            console.show_file(as_json(result))
        if args.out:
            written = folder.write(as_path(args.out), findings, result)
            inputs.tell(args, "", f"Wrote {', '.join(written)} in {args.out}.")

    if findings.is_complete:
        saving.discard()
        return 0
    if findings.held_out_status == "failed":
        return console.FAILED
    console.note("Interrupted." + " Repeat the command to resume." * saving.has_progress)
    return console.INTERRUPTED


def _evaluate(findings: Findings, y: np.ndarray, classes: np.ndarray | None) -> None:
    """Add the held-out score. Whatever happens here, the selection stands."""
    table, selector = findings.table, findings.selector
    findings.held_out_status = "interrupted"
    if selector.stopped_ == "interrupted":
        return
    try:
        report = nested_evaluate(selector, table.X, y, findings.outer_cv, table.groups)
    except KeyboardInterrupt:
        return
    except Exception as error:
        findings.held_out_status, findings.held_out_error = "failed", console.explain(error)
        console.note(f"error: the held-out evaluation failed: {findings.held_out_error}")
        return
    classes = report.classes if classes is None else classes
    findings.report = replace(report, feature_names=table.feature_names, classes=classes)
    findings.held_out_status = "done"
