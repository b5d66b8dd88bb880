"""JSON serialization of models. Loading builds only numbers, strings and arrays, and validates their consistency.

Every key and step kind is a string literal here, so that renaming a field or class cannot change the file format.
"""

import json
import math
import os
from typing import Any, get_args

import numpy as np
lazy from scipy.sparse import csr_array

from clp.dataset.classifiers import MixtureClassifier, ModelAverage, PointTransform, SoftmaxClassifier
from clp.dataset.column import ColumnKind
from clp.dataset.column_format import ColumnFormat
from clp.dataset.feature_encoding import Feature, FeatureEncoding, FeatureKind, SparseProjection
from clp.dataset.transforms import LandmarkEmbedding, LearningResult, LinearTransform, MixtureTransform
from clp.diagnostics.errors import Span, raise_input_error
from clp.numerics.probabilities import Calibration
from clp.prediction.model_builder import build_model
from clp.results.clustering import Result
from clp.results.fitted_model import Model
from clp.runtime.text_decoding import decode_text
from clp.tables.readers import translate_os_errors

MODEL_FORMAT = "clp model"
MODEL_FORMAT_VERSION = 2  # incremented when an older clp would misread a file

_SAVE_HELP = "write one with `clp solve --save`"
_MAX_MAGNITUDE = 1e150  # squares stay finite
_VERSION_1_MAX_TWO_DIGIT_YEAR = 2068


def serialize_model(subject: Result | Model) -> str:
    """Return the JSON text of the model of `subject`, with one line per top-level key."""
    model = subject if isinstance(subject, Model) else build_model(subject)
    encoding, projection = model.encoding, model.projection
    document = {
        "format": MODEL_FORMAT,
        "version": MODEL_FORMAT_VERSION,
        "names": model.names,
        "columns": model.columns,
        "kinds": dict(model.column_kinds),
        "formats": {name: _serialize_format(column_format) for name, column_format in model.formats.items()},
        "id": model.id_column,
        "first_row": model.first_row,
        "missing": encoding.missing_markers,
        "cosine": encoding.is_cosine,
        "label_rules": model.label_rules,
        "unit": model.unit,
        "squared": model.uses_squared_distance,
        "reach": model.max_distance,
        "features": [_serialize_feature(feature) for feature in encoding.features],
        "projection": None if projection is None else _serialize_projection(projection),
        "learned": None if model.learned is None else serialize_learned(model.learned),
        "clusters": model.cluster_of_prototype,
        "sites": model.prototypes
        if isinstance(model.prototypes, np.ndarray)
        else {"starts": model.prototypes.indptr, "columns": model.prototypes.indices, "values": model.prototypes.data},
    }
    dump = json.JSONEncoder(ensure_ascii=False, default=lambda array: array.tolist()).encode
    return "{\n" + ",\n".join(f" {dump(key)}: {dump(value)}" for key, value in document.items()) + "\n}\n"


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a file that `serialize_model` wrote in this or an earlier version. Raise `InputError` if it is invalid."""
    source = os.fspath(path)
    with translate_os_errors(path, source), open(path, "rb") as file:
        content = file.read(4096)
        if b"{" not in content[:64] or MODEL_FORMAT.encode() not in content.replace(b"\0", b""):
            raise_input_error(
                "E761", f"{source} is not a model", Span(source), help=f"the model comes before the data; {_SAVE_HELP}"
            )
        text = decode_text(content + file.read(), source)
    try:
        document = json.loads(text)
        version = _read_field(document, "version", int)
        _validate_field(version >= 1, "version")
        model = (
            _deserialize_model(_migrate_version_1(document) if version == 1 else document)
            if version <= MODEL_FORMAT_VERSION
            else None
        )
    except json.JSONDecodeError as error:
        raise_input_error(
            "E761", f"{source} is damaged: it is not valid JSON", Span(source, error.lineno), help=_SAVE_HELP
        )
    except (LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise_input_error("E761", f"{source} is damaged: {reason}", Span(source), help=_SAVE_HELP)
    if model is None:
        message = (
            f"{source} is in version {version} of the model format, "
            f"and this clp reads up to version {MODEL_FORMAT_VERSION}"
        )
        raise_input_error("E762", message, Span(source), help="upgrade clp")
    return model


def _migrate_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Return the version 2 document that predicts as the version 1 `document` did.

    Version 1 stores no decimal separator or date order, reads two-digit years as 1969 to 2068, and takes `NA`
    in a text column for a value, which `missing ""` states.
    """
    date_columns = [name for name, kind in _read_field(document, "kinds", dict).items() if kind == "date"]
    date_columns += [data["columns"][0] for data in _read_field(document, "features", list) if data["kind"] == "date"]
    _validate_field(all(type(name) is str for name in date_columns), "columns")
    date_format = {"decimal_separator": None, "date_order": None, "max_two_digit_year": _VERSION_1_MAX_TWO_DIGIT_YEAR}
    label_rules = _read_field(document, "label_rules", str)
    return document | {
        "version": 2,
        "formats": dict.fromkeys(date_columns, date_format),
        "label_rules": label_rules and label_rules.removesuffix("\n") + '\nmissing ""\n',
    }


def _serialize_format(column_format: ColumnFormat) -> dict[str, Any]:
    return {
        "decimal_separator": column_format.decimal_separator,
        "date_order": column_format.date_order,
        "max_two_digit_year": column_format.max_two_digit_year,
    }


def _deserialize_format(data: dict[str, Any]) -> ColumnFormat:
    separator, order, max_year = data["decimal_separator"], data["date_order"], data["max_two_digit_year"]
    _validate_field(separator in (None, ".", ","), "decimal_separator")
    _validate_field(order in (None, "day_first", "month_first"), "date_order")
    _validate_field(max_year is None or (type(max_year) is int and 100 <= max_year <= 9999), "max_two_digit_year")
    return ColumnFormat(separator, order, max_year)


def _serialize_feature(feature: Feature) -> dict[str, Any]:
    return {
        "name": feature.name,
        "kind": feature.kind,
        "columns": feature.columns,
        "mean": feature.mean,
        "centred": feature.is_centered,
        "factor": feature.factor,
        "multiplier": feature.multiplier,
        "levels": feature.levels,
        "n_missing": feature.missing_count,
        "terms": feature.term_kind,
        "weights": feature.weights,
    } | ({"separator": feature.separator} if feature.kind == "tags" else {})


def _serialize_projection(projection: SparseProjection) -> dict[str, Any]:
    return {
        "kept": projection.passthrough_columns,
        "mixed": projection.projected_columns,
        "directions": projection.components,
        "origin": projection.origin,
    }


def serialize_learned(learned: LearningResult) -> dict[str, Any]:
    """Return the value of a model file's `learned` key, as plain JSON data."""
    return {
        "distance": learned.distance,
        "importances": dict(learned.importances),
        "distance_scores": dict(learned.distance_scores),
        "k_chosen_by": learned.k_criterion,
        "k_scores": [dict(scores) for scores in learned.k_scores],
        "notes": list(learned.notes),
        "steps": [_serialize_step(step) for step in learned.transforms],
    }


def deserialize_learned(data: dict[str, Any]) -> LearningResult:
    """Invert `serialize_learned`. Raises KeyError, TypeError or ValueError for any other `data`."""
    return LearningResult(
        distance=data["distance"],
        transforms=tuple(map(_deserialize_step, data["steps"])),
        notes=tuple(data["notes"]),
        importances=dict(data["importances"]),
        distance_scores=dict(data["distance_scores"]),
        k_criterion=data["k_chosen_by"],
        k_scores=tuple(data["k_scores"]),
    )


def _serialize_step(step: PointTransform) -> dict[str, Any]:
    match step:
        case LinearTransform():
            return {"kind": "linear", "origin": step.origin.tolist(), "factors": step.factors.tolist()}
        case MixtureTransform():
            return {
                "kind": "shapes",
                "centres": step.centers.tolist(),
                "whiteners": step.whitening_matrices.tolist(),
                "offsets": step.log_normalizers.tolist(),
            }
        case LandmarkEmbedding():
            return {"kind": "atlas", "landmarks": step.landmarks.tolist(), "coordinates": step.coordinates.tolist()}
        case MixtureClassifier():
            return {
                "kind": "mixture",
                "centers": step.centers.tolist(),
                "whitening": step.whitening.tolist(),
                "log_normalizers": step.log_normalizers.tolist(),
            }
        case SoftmaxClassifier():
            return {"kind": "softmax", "intercepts": step.intercepts.tolist()}
        case ModelAverage():
            return {
                "kind": "average",
                "weights": step.weights.tolist(),
                "models": [[_serialize_step(transform) for transform in model] for model in step.models],
                "exponent": step.calibration.exponent,
                "uniform_fraction": step.calibration.uniform_fraction,
            }
    raise TypeError(f"{type(step).__name__} has no file format")


def _deserialize_step(data: dict[str, Any]) -> Any:
    def read_array(key: str) -> Any:
        return np.array(data[key], np.float64)

    match data["kind"]:
        case "linear":
            return LinearTransform(read_array("origin"), read_array("factors"))
        case "shapes":
            return MixtureTransform(read_array("centres"), read_array("whiteners"), read_array("offsets"))
        case "atlas":
            return LandmarkEmbedding(read_array("landmarks"), read_array("coordinates"))
        case "mixture":
            return MixtureClassifier(read_array("centers"), read_array("whitening"), read_array("log_normalizers"))
        case "softmax":
            return SoftmaxClassifier(read_array("intercepts"))
        case "average":
            models = tuple(tuple(map(_deserialize_step, model)) for model in data["models"])
            calibration = Calibration(float(data["exponent"]), float(data["uniform_fraction"]))
            return ModelAverage(read_array("weights"), models, calibration)
    raise ValueError(f"the step kind {data['kind']!r} is unknown")


def _deserialize_model(document: dict[str, Any]) -> Model:
    """Build a model from a current-version `document`, validating types and shapes."""
    features = tuple(map(_deserialize_feature, _read_field(document, "features", list)))
    _validate_field(bool(features), "features")
    encoding = FeatureEncoding(features, _read_field(document, "cosine", bool), _read_strings(document, "missing"))
    names = _read_strings(document, "names")
    width = encoding.slices[-1].stop
    clusters = _read_indices(document, "clusters", len(names)).astype(np.int32)
    _validate_field(
        0 < len(set(names)) == len(names) == len(np.unique(clusters)) and (np.diff(clusters) >= 0).all(), "names"
    )
    projection = learned = None
    if document["projection"] is not None:
        _validate_field(encoding.is_sparse, "projection")
        projection = _deserialize_projection(document["projection"], width)
        width = len(projection.passthrough_columns) + len(projection.origin)
    if document["learned"] is not None:
        learned = deserialize_learned(document["learned"])
        test_points = learned.transform_points(np.zeros((1, width)))
        _validate_field(test_points.ndim == 2 and bool(np.isfinite(test_points).all()), "learned")
        width = test_points.shape[1]
    if encoding.is_sparse and projection is None:
        _validate_field(learned is None, "learned")
        prototypes = _deserialize_sparse_prototypes(_read_field(document, "sites", dict), (len(clusters), width))
    else:
        prototypes = _read_array(document, "sites", 2)
        _validate_field(prototypes.shape == (len(clusters), width), "sites")
    first_row = _read_field(document, "first_row", int)
    columns = _read_strings(document, "columns")
    _validate_field(0 <= first_row < 2**31, "first_row")
    _validate_field(len(set(columns)) == len(columns), "columns")
    kinds = _read_field(document, "kinds", dict)
    _validate_field(all(kind in get_args(ColumnKind) for kind in kinds.values()), "kinds")
    return Model(
        encoding,
        names,
        prototypes,
        clusters,
        columns,
        kinds,
        None if document["id"] is None else _read_field(document, "id", str),
        first_row,
        _read_field(document, "label_rules", str),
        _read_nonnegative_number(document, "unit"),
        _read_field(document, "squared", bool),
        _read_nonnegative_number(document, "reach"),
        projection,
        learned,
        {name: _deserialize_format(data) for name, data in _read_field(document, "formats", dict).items()},
    )


def _deserialize_feature(data: dict[str, Any]) -> Feature:
    kind = data["kind"]
    terms = data["terms"]
    columns = _read_strings(data, "columns")
    levels = _read_strings(data, "levels")
    mean, weights = (tuple(_read_array(data, key, 1).tolist()) for key in ("mean", "weights"))
    _validate_field(kind in get_args(FeatureKind), "kind")
    _validate_field(terms in (("words", "chars", "columns") if kind == "text" else (None,)), "terms")
    expected_column_count = len(weights) if terms == "columns" else {"location": 2}.get(kind, 1)
    is_joined_text = terms in ("words", "chars") and bool(columns)
    is_shape_location = kind == "location" and len(columns) == 1
    _validate_field(is_joined_text or is_shape_location or len(columns) == expected_column_count, "columns")
    separator = _read_field(data, "separator", str) if kind == "tags" else ""
    _validate_field(
        len(mean) == {"text": 0, "category": len(levels), "tags": len(levels), "location": 3}.get(kind, 1), "mean"
    )
    _validate_field(terms == "columns" or len(weights) == (len(levels) if kind == "text" else 0), "weights")
    _validate_field(len(set(levels)) == len(levels) and bool(mean or weights), "levels")
    _validate_field(kind != "ordinal" or bool(levels), "levels")
    factor, multiplier = (float(_read_array(data, key, 0)) for key in ("factor", "multiplier"))
    name = _read_field(data, "name", str)
    is_centered = _read_field(data, "centred", bool)
    missing_count = _read_field(data, "n_missing", int)
    return Feature(
        name, kind, columns, mean, is_centered, factor, multiplier, levels, missing_count, terms, weights, separator
    )


def _deserialize_projection(data: dict[str, Any], width: int) -> SparseProjection:
    passthrough_columns = _read_indices(data, "kept", width)
    projected_columns = _read_indices(data, "mixed", width)
    origin = _read_array(data, "origin", 1)
    components = _read_array(data, "directions", 2) if len(projected_columns) else np.zeros((0, 0))
    _validate_field(components.shape == (len(projected_columns), len(origin)), "directions")
    return SparseProjection(passthrough_columns, projected_columns, components, origin)


def _deserialize_sparse_prototypes(data: dict[str, Any], shape: tuple[int, int]) -> Any:
    values = _read_array(data, "values", 1)
    columns = _read_indices(data, "columns", shape[1])
    prototypes = csr_array((values, columns, _read_indices(data, "starts", len(values) + 1)), shape)
    _validate_field(bool((np.diff(prototypes.indptr) >= 0).all()), "starts")
    return prototypes


def _read_field(data: dict[str, Any], key: str, kind: type) -> Any:
    _validate_field(type(data[key]) is kind, key)
    return data[key]


def _read_strings(data: dict[str, Any], key: str) -> tuple[str, ...]:
    _validate_field(all(type(item) is str for item in _read_field(data, key, list)), key)
    return tuple(data[key])


def _read_array(data: dict[str, Any], key: str, dimensions: int) -> Any:
    array = np.array(data[key])
    _validate_field(
        array.dtype.kind in "if" and array.ndim == dimensions and bool((np.abs(array) < _MAX_MAGNITUDE).all()), key
    )
    return array.astype(np.float64, copy=False)


def _read_indices(data: dict[str, Any], key: str, stop: int) -> Any:
    array = _read_array(data, key, 1)
    _validate_field(bool(((array >= 0) & (array < stop) & (array == np.floor(array))).all()), key)
    return array.astype(np.int64)


def _read_nonnegative_number(data: dict[str, Any], key: str) -> float | None:
    _validate_field(data[key] is None or (type(data[key]) in (int, float) and 0 <= data[key] < math.inf), key)
    return None if data[key] is None else float(data[key])


def _validate_field(is_valid: bool | np.bool_, key: str) -> None:
    """Raise `ValueError` naming `key` unless `is_valid`."""
    if not is_valid:
        raise ValueError(f"`{key}` has an invalid value")
