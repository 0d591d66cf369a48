"""Saving datasets and definitions in the workspace, as a user does."""

import json


def push_dataset(project, name, rows):
    project.ok("datasets", "push", project.write_rows(f"{name}.jsonl", rows), "--name", name)


def push_spec(project, kind, spec, file="manifest.json"):
    manifest = {"schema_version": 1, "kind": kind, "spec": spec}
    project.ok(kind, "push", project.write(file, json.dumps(manifest)))


def push_evaluator(project, name, **spec):
    push_spec(project, "evaluators", {"name": name, **spec})
