"""`clp.predict`: assign new rows to the clusters of a model."""

import os
from dataclasses import replace
from typing import Any

from clp.api.output_files import OutputFiles, OutputTarget
from clp.diagnostics import raise_input_error
from clp.prediction.model_builder import build_model
from clp.prediction.predict import predict_clusters
from clp.prediction.serialization import load_model
from clp.results.clustering import Result
from clp.results.fitted_model import Model
from clp.results.prediction import Prediction
from clp.runtime.fork_proxy import make_fork_safe
from clp.tables.readers import to_table
lazy from clp.api.distributed import predict_distributed
lazy from clp.distributed.validation import validate_distributed_options


@make_fork_safe
def predict(
    model: str | os.PathLike[str] | Model | Result,
    data: Any,
    *,
    output: OutputTarget | None = None,
    keep_columns: bool = False,
    distances: bool = False,
    scheduler: Any = None,
) -> Prediction:
    """Assign new rows to the nearest cluster that the ``label`` rules allow. Links, seeds and limits do not apply.

    Parameters
    ----------
    model : a file written by ``solve(save=...)``, a `Model` from `load_model`, or a `Result`
    data : as for `solve`; columns are matched by name, and those of an array by position
    output : the target for the clusters; a path or an open binary file
    keep_columns, distances : also write all of the data's columns, and each row's distance from its cluster
    scheduler : as for `solve`

    Raises
    ------
    InputError
        The model or the data is invalid.
    Contradiction
        The hard ``label`` rules exclude every cluster for some row.
    """
    outputs = OutputFiles((model, data), output=output)
    if scheduler is None:
        model, table = _resolve_model(model), to_table(data)
        locations = (feature.columns for feature in model.encoding.features if feature.kind == "location")
        outputs.select_shapes(table.add_missing_markers(model.encoding.missing_markers), next(locations, ()))
        prediction = predict_clusters(model, table)
    else:
        validate_distributed_options("auto", keep_columns=keep_columns)
        prediction = predict_distributed(_resolve_model(model), data, scheduler, outputs)
    if "output" not in outputs:
        return prediction
    frame = prediction.to_frame(keep_columns, distances)
    notes = outputs.write_clusters(frame, prediction.table, prediction.row_ids, keep_columns)
    return replace(prediction, notes=prediction.notes + notes)


def _resolve_model(model: str | os.PathLike[str] | Model | Result) -> Model:
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    if not isinstance(model, Model | Result):
        raise_input_error("E503", f"`model` must be a path, a loaded model or a result, got {type(model).__name__}")
    return build_model(model) if isinstance(model, Result) else model
