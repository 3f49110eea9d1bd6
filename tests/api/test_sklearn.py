"""The rules as scikit-learn estimators."""

import doctest
import pickle
import pickletools

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline

import outlier_pipeline.sklearn
from outlier_pipeline import DataError, Pipeline, SpecError
from outlier_pipeline.sklearn import CleanedEstimator, OutlierTransformer

CONTAINERS = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "numpy": np.asarray}


def make_spec(*rules, **settings):
    return {"rules": [{"detector": "iqr", "reason": "Test.", **rule} for rule in rules], **settings}


def make_table(container, values):
    values = np.asarray(values)
    columns = {f"x{index}": column for index, column in enumerate(values.T)}
    return values if container == "numpy" else CONTAINERS[container](columns)


CAP, DROP = {"column": "x0", "action": "cap"}, {"column": "x0", "action": "drop"}
# The quartiles of x0 are 3.25 and 7.75, so its upper fence is 14.5.
TRAIN = np.column_stack([[*range(1, 10), 100.0], np.ones(10)])
TARGET = np.array([*range(2, 20, 2), 0.0])


@pytest.mark.parametrize("container", CONTAINERS)
def test_transformer_caps_at_training_bounds(container):
    transformer = OutlierTransformer(make_spec(CAP | {"flag_column": "big"})).fit(
        make_table(container, TRAIN)
    )
    features = make_table(container, [[50.0, 1], [2, 1]])
    cleaned = transformer.transform(features)
    assert type(cleaned) is type(features)
    assert np.asarray(cleaned).tolist() == [[14.5, 1, True], [2, 1, False]]
    assert np.asarray(features)[0, 0] == 50
    assert transformer.get_feature_names_out().tolist() == ["x0", "x1", "big"]


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_transformer_supports_set_output(container, output):
    transformer = OutlierTransformer(make_spec(CAP)).set_output(transform=output)
    cleaned = clone(transformer).fit_transform(make_table(container, TRAIN))
    assert isinstance(cleaned, CONTAINERS[output])
    assert cleaned["x0"].max() == 14.5


def test_transformer_converts_nulled_integers_to_nan():
    spec = make_spec(CAP | {"action": "set_null"})
    cleaned = OutlierTransformer(spec).fit_transform(TRAIN.astype(int))
    np.testing.assert_array_equal(cleaned[-2:], [[9, 1], [np.nan, 1]])


def test_transformer_honors_on_apply_only_for_new_rows():
    transformer = OutlierTransformer(make_spec(CAP | {"on_apply": "keep"}))
    assert transformer.fit_transform(TRAIN).max() == 14.5
    assert transformer.transform(TRAIN).max() == 100


@pytest.mark.parametrize("rule", [DROP, {"column": "price", "action": "cap"}])
def test_transformer_rejects_drop_and_target_rules(rule):
    with pytest.raises(SpecError, match="CleanedEstimator"):
        OutlierTransformer(make_spec(rule)).fit(TRAIN, pd.Series(TARGET, name="price"))


@pytest.mark.parametrize("container", CONTAINERS)
def test_estimator_drops_training_rows_and_predicts_all(container):
    model = CleanedEstimator(make_spec(DROP), LinearRegression()).fit(
        make_table(container, TRAIN), TARGET
    )
    np.testing.assert_allclose(model.predict(make_table(container, TRAIN)), 2 * TRAIN[:, 0])
    total = ((TARGET - TARGET.mean()) ** 2).sum()
    assert model.score(make_table(container, TRAIN), TARGET) == pytest.approx(1 - 200**2 / total)
    assert model.summary_["rows"]["dropped"] == 1


def test_estimator_drops_weights_with_rows():
    weights, expected = np.arange(10.0, 0, -1), np.average(TARGET[:9], weights=range(10, 1, -1))
    direct = CleanedEstimator(make_spec(DROP), DummyRegressor()).fit(TRAIN, TARGET, list(weights))
    nested = CleanedEstimator(make_spec(DROP), make_pipeline(DummyRegressor()))
    nested.fit(TRAIN, TARGET, dummyregressor__sample_weight=weights)
    assert [*direct.predict(TRAIN[:1]), *nested.predict(TRAIN[:1])] == pytest.approx([expected] * 2)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("action", "mean"), [("drop", 5), ("cap", 5.95)])
def test_target_rule_applies_only_in_training(container, action, mean):
    spec = make_spec({"column": "price", "action": action})
    features = make_table(container, np.ones((10, 1)))
    for y, target in [(pd.Series(TRAIN[:, 0], name="price"), None), (TRAIN[:, 0], "price")]:
        model = CleanedEstimator(spec, LinearRegression(), target=target).fit(features, y)
        assert model.predict(features) == pytest.approx([mean] * 10)
        assert model.estimator_.n_features_in_ == 1


def test_numeric_columns_exclude_target():
    model = CleanedEstimator(make_spec({"columns": "numeric", "action": "drop"}), DummyRegressor())
    assert [rule["column"] for rule in model.fit(TRAIN, TARGET).summary_["rules"]] == ["x0"]


@pytest.mark.parametrize(
    ("rule", "expected_message"),
    [
        (CAP | {"group_by": "y"}, "leak"),
        (CAP | {"where": "ratio > 1"}, "leak"),
        ({"column": "y", "action": "keep", "flag_column": "odd"}, "leak"),
        ({"column": "ratio", "action": "drop", "score_column": "odd"}, "leak"),
        ({"column": "y", "action": "log1p"}, "TransformedTargetRegressor"),
    ],
)
def test_estimator_rejects_target_leakage(rule, expected_message):
    with pytest.raises(SpecError, match=expected_message):
        CleanedEstimator(make_spec(rule, derive={"ratio": "y / x0"}), DummyRegressor()).fit(
            TRAIN, TARGET
        )


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "rule",
    [
        {"column": "ratio"},
        {"column": "x0", "where": "y > 0"},
        {"columns": ["x0", "y"], "detector": "knn", "neighbors": 3},
        {"column": "y", "detector": "missing"},
        {"detector": "condition", "when": "y < x0"},
    ],
)
def test_estimator_predicts_all_rows_with_target_rules(container, rule):
    spec = make_spec(rule | {"action": "drop"}, derive={"ratio": "y / x0"})
    model = CleanedEstimator(spec, DummyRegressor()).fit(make_table(container, TRAIN), TARGET)
    assert len(model.predict(make_table(container, TRAIN))) == 10


def test_checks_apply_to_fit_but_not_predict():
    model = CleanedEstimator(make_spec(DROP, checks={"max_flagged": 0}), DummyRegressor())
    with pytest.raises(DataError, match="failed a check: 1 row"):
        model.fit(TRAIN, TARGET)
    with pytest.raises(NotFittedError):
        model.predict(TRAIN)
    assert model.fit(TRAIN[:9], TARGET[:9]).predict(TRAIN[9:]) == [10]


@pytest.mark.parametrize("container", CONTAINERS)
def test_classifier_supports_rules_grouped_by_class(container):
    random = np.random.default_rng(0)
    y = np.repeat(["no", "yes"], 60)
    features = make_table(container, random.normal(size=(120, 2)) + 6 * (y == "yes")[:, None])
    model = CleanedEstimator(make_spec(DROP | {"group_by": "y"}), LogisticRegression())
    assert is_classifier(model)
    # The classes are sorted, so only stratified folds have both to score.
    assert cross_val_score(model, features, y, cv=2, scoring="roc_auc").tolist() == [1, 1]
    assert model.fit(features, y).classes_.tolist() == ["no", "yes"]
    assert model.predict_proba(features).shape == (120, 2)
    regressor = CleanedEstimator(make_spec(DROP), LinearRegression())
    assert is_regressor(regressor)
    assert not hasattr(regressor, "predict_proba")


def test_cross_validation_refits_locked_pipeline():
    features = pd.DataFrame({"x0": np.random.default_rng(0).lognormal(size=90)})
    locked = Pipeline.from_dict(make_spec(CAP)).fit(features)
    model = make_pipeline(OutlierTransformer(locked), LinearRegression())
    folds = cross_validate(model, features, features["x0"], cv=KFold(3), return_estimator=True)
    for fitted, (train, _) in zip(folds["estimator"], KFold(3).split(features), strict=True):
        q1, q3 = np.quantile(features["x0"][train], [0.25, 0.75])
        assert fitted[0].summary_["rules"][0]["upper"] == pytest.approx(q3 + 1.5 * (q3 - q1))


def test_grid_search_round_trips_through_joblib(tmp_path):
    (path := tmp_path / "spec.yaml").write_text(
        "rules: [{column: x0, detector: iqr, where: x1 > 0, action: drop, reason: Test.}]"
    )
    search = GridSearchCV(
        CleanedEstimator(path, LinearRegression()),
        {
            "spec": [make_spec(DROP | {"threshold": 1000}), path],
            "estimator__fit_intercept": [False],
        },
        scoring="neg_median_absolute_error",
        cv=3,
    ).fit(np.tile(TRAIN, (3, 1)), np.tile(TARGET, 3))
    assert search.best_params_["spec"] == path
    joblib.dump(search, tmp_path / "model.joblib")
    path.unlink()
    assert joblib.load(tmp_path / "model.joblib").predict([[50.0, 1]]) == pytest.approx([100])


def test_transformer_rejects_other_feature_names():
    transformer = OutlierTransformer(make_spec(CAP)).fit(make_table("pandas", TRAIN))
    with pytest.raises(ValueError, match="feature names"):
        transformer.transform(make_table("pandas", TRAIN)[["x1", "x0"]])


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("action", "mean"), [("drop", 5), ("cap", 5.95)])
def test_estimator_accepts_single_column_target(container, action, mean):
    y = TRAIN[:, :1] if container == "numpy" else CONTAINERS[container]({"price": TRAIN[:, 0]})
    rule = {"column": "y" if container == "numpy" else "price", "action": action}
    model = CleanedEstimator(make_spec(rule), LinearRegression()).fit(np.ones((10, 1)), y)
    assert model.predict(np.ones((1, 1))).tolist() == [[pytest.approx(mean)]]


def test_estimator_rejects_dropping_all_rows():
    model = CleanedEstimator(
        make_spec(DROP | {"detector": "range", "min": 1000}), LinearRegression()
    )
    with pytest.raises(DataError, match="dropped every training row"):
        model.fit(TRAIN, TARGET)


def test_transformer_rejects_lazy_frame():
    with pytest.raises(TypeError, match="collect"):
        OutlierTransformer(make_spec(CAP)).fit(make_table("polars", TRAIN).lazy())


def test_estimator_rejects_swapped_arguments():
    with pytest.raises(TypeError, match=r"first argument is the spec.*sklearn\.pipeline"):
        CleanedEstimator(make_pipeline(LinearRegression()), make_spec(DROP)).fit(TRAIN, TARGET)


def list_pickled_globals(content):
    """Protocol 3 names every class and function in a GLOBAL opcode, as "module name"."""
    names = {value for opcode, value, _ in pickletools.genops(content) if opcode.name == "GLOBAL"}
    return {name for name in names if name.startswith("outlier_pipeline")}


@pytest.mark.parametrize("container", CONTAINERS)
def test_estimator_pickle_names_only_public_classes(container):
    spec = make_spec(
        DROP | {"where": "ratio >= 0"},
        {"columns": "numeric", "action": "cap"},
        {"columns": ["x0", "y"], "detector": "knn", "neighbors": 3, "action": "keep"},
        derive={"ratio": "y / x0"},
        checks={"max_dropped": 1},
    )
    features = make_table(container, TRAIN)
    model = CleanedEstimator(spec, LinearRegression()).fit(features, TARGET)
    content = pickle.dumps(model, protocol=3)
    assert list_pickled_globals(content) == {
        "outlier_pipeline.sklearn CleanedEstimator",
        "outlier_pipeline Pipeline",
    }
    restored = pickle.loads(content)
    assert restored.predict(features).tolist() == model.predict(features).tolist()
    assert len(restored.predict(features)) == 10
    assert restored.summary_ == model.summary_


def test_transformer_pickle_keeps_training_bounds():
    transformer = OutlierTransformer(Pipeline.from_dict(make_spec(CAP))).fit(TRAIN)
    content = pickle.dumps(transformer, protocol=3)
    assert list_pickled_globals(content) == {
        "outlier_pipeline.sklearn OutlierTransformer",
        "outlier_pipeline Pipeline",
    }
    assert pickle.loads(content).transform([[50.0, 1]]).tolist() == [[14.5, 1]]


def test_estimator_pipeline_rejects_saving_empty_fit(tmp_path):
    transformer = OutlierTransformer(make_spec(CAP)).fit(np.full((10, 1), np.nan))
    for fitted in (transformer, pickle.loads(pickle.dumps(transformer))):
        with pytest.raises(DataError, match="could fit nothing"):
            fitted.pipeline_.save(tmp_path / "lock.json")
    assert not list(tmp_path.iterdir())


def test_docstring_examples_pass():
    results = doctest.testmod(outlier_pipeline.sklearn)
    assert results.attempted
    assert not results.failed
