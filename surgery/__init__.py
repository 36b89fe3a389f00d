"""Ask a frozen ONNX model "what if you saw this?", and ship the answer as switches inside it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surgery.cluster.client import Cluster as Cluster
    from surgery.concepts.answer import Answer as Answer
    from surgery.concepts.method import Method as Method
    from surgery.concepts.relations import Relations as Relations
    from surgery.concepts.rules import Rules as Rules
    from surgery.concepts.rules_file import read_rules as read_rules
    from surgery.concepts.scoring import Scoring as Scoring
    from surgery.concepts.verdict import Finding as Finding
    from surgery.data.arrays import from_arrays as from_arrays
    from surgery.data.edits import Overlay as Overlay
    from surgery.data.edits import SetColumn as SetColumn
    from surgery.data.edits import Swap as Swap
    from surgery.data.parts import read_parts as read_parts
    from surgery.data.preprocessing import Preprocessing as Preprocessing
    from surgery.data.readers import read_folders as read_folders
    from surgery.data.readers import read_samples as read_samples
    from surgery.data.samples import Samples as Samples
    from surgery.demonstration import Demo as Demo
    from surgery.demonstration import demo as demo
    from surgery.demonstration import trains_model as trains_model
    from surgery.demonstration import trains_rules as trains_rules
    from surgery.errors import SurgeryError as SurgeryError
    from surgery.graph.model import Model as Model
    from surgery.graph.model import load as load
    from surgery.jobs.accuracy import Accuracy as Accuracy
    from surgery.jobs.accuracy import accuracy as accuracy
    from surgery.jobs.audit import Audit as Audit
    from surgery.jobs.audit import audit as audit
    from surgery.jobs.compare import Comparison as Comparison
    from surgery.jobs.compare import compare as compare
    from surgery.jobs.diagnose import Diagnosis as Diagnosis
    from surgery.jobs.diagnose import diagnose as diagnose
    from surgery.jobs.discover import Discovery as Discovery
    from surgery.jobs.discover import discover as discover
    from surgery.jobs.evaluate import Evaluation as Evaluation
    from surgery.jobs.evaluate import evaluate as evaluate
    from surgery.jobs.explain import Attribution as Attribution
    from surgery.jobs.explain import explain as explain
    from surgery.jobs.export import export_explainer as export_explainer
    from surgery.jobs.expose import expose as expose
    from surgery.jobs.inject import Injection as Injection
    from surgery.jobs.inject import inject as inject
    from surgery.jobs.inspect import Inspection as Inspection
    from surgery.jobs.inspect import inspect as inspect
    from surgery.jobs.overview import Overview as Overview
    from surgery.jobs.overview import explain_global as explain_global
    from surgery.jobs.predictions import Predictions as Predictions
    from surgery.jobs.relate import relate as relate
    from surgery.jobs.rewrite import bake as bake
    from surgery.jobs.rewrite import strip as strip
    from surgery.jobs.run import run as run
    from surgery.jobs.scan import Scan as Scan
    from surgery.jobs.scan import scan as scan
    from surgery.jobs.sweep import Sweep as Sweep
    from surgery.jobs.sweep import sweep as sweep
    from surgery.jobs.tcav import Tcav as Tcav
    from surgery.jobs.tcav import tcav as tcav
    from surgery.report.drawing import draw as draw
    from surgery.runtime.device import on_device as on_device
else:
    # Each name is imported on first use, so that `surgery --help` starts at once.
    _HOMES = {
        "cluster.client": "Cluster",
        "concepts.answer": "Answer",
        "concepts.method": "Method",
        "concepts.relations": "Relations",
        "concepts.rules": "Rules",
        "concepts.rules_file": "read_rules",
        "concepts.scoring": "Scoring",
        "concepts.verdict": "Finding",
        "data.arrays": "from_arrays",
        "data.edits": "Overlay SetColumn Swap",
        "data.parts": "read_parts",
        "data.preprocessing": "Preprocessing",
        "data.readers": "read_folders read_samples",
        "data.samples": "Samples",
        "demonstration": "Demo demo trains_model trains_rules",
        "errors": "SurgeryError",
        "graph.model": "Model load",
        "jobs.accuracy": "Accuracy accuracy",
        "jobs.audit": "Audit audit",
        "jobs.compare": "Comparison compare",
        "jobs.diagnose": "Diagnosis diagnose",
        "jobs.discover": "Discovery discover",
        "jobs.evaluate": "Evaluation evaluate",
        "jobs.explain": "Attribution explain",
        "jobs.export": "export_explainer",
        "jobs.expose": "expose",
        "jobs.inject": "Injection inject",
        "jobs.inspect": "Inspection inspect",
        "jobs.overview": "Overview explain_global",
        "jobs.predictions": "Predictions",
        "jobs.relate": "relate",
        "jobs.rewrite": "bake strip",
        "jobs.run": "run",
        "runtime.device": "on_device",
        "jobs.scan": "Scan scan",
        "jobs.sweep": "Sweep sweep",
        "jobs.tcav": "Tcav tcav",
        "report.drawing": "draw",
    }
    _MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'surgery' has no attribute {name!r}")
        return getattr(importlib.import_module(f"surgery.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
