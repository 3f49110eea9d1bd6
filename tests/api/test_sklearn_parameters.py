"""The parameters that `CleanedEstimator` forwards to its estimator."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import has_fit_parameter

from outlier_pipeline.sklearn import CleanedEstimator

DROP = {"column": "x0", "detector": "range", "max": 50, "action": "drop", "reason": "Test."}
CAP = DROP | {"max": 8, "action": "cap"}
SPEC = {"rules": [DROP]}
X, Y = np.array([*range(1, 10), 100.0])[:, None], np.arange(10.0)
WEIGHTS = np.arange(10.0, 0, -1)


class RecordingRegressor(RegressorMixin, BaseEstimator):
    def fit(self, features, y, **params):
        self.params_ = params
        return self


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("enabled", [False, True])
def test_bagging_passes_no_weights_to_an_unweighted_estimator(enabled):
    def predict_bagged(estimator):
        return BaggingRegressor(estimator, 3, random_state=0).fit(X[:9], Y[:9]).predict(X)

    with config_context(enable_metadata_routing=enabled):
        actual = predict_bagged(CleanedEstimator(SPEC, KNeighborsRegressor(2)))
        assert actual == pytest.approx(predict_bagged(KNeighborsRegressor(2)))


def test_fit_signature_follows_the_estimator():
    model = CleanedEstimator(SPEC, DummyRegressor())
    assert has_fit_parameter(model, "sample_weight")
    assert not has_fit_parameter(model.set_params(estimator=KNeighborsRegressor()), "sample_weight")


@pytest.mark.parametrize("name", ["sample_weight", "alias"])
def test_routing_delivers_requested_weights(routing, name):
    inner = DummyRegressor().set_fit_request(sample_weight=name)
    model = make_pipeline(CleanedEstimator(SPEC, inner)).fit(X, Y, **{name: WEIGHTS})
    assert model.predict(X)[0] == pytest.approx(np.average(Y[:9], weights=WEIGHTS[:9]))


def test_routing_follows_automatic_requests(routing):
    model = make_pipeline(CleanedEstimator(SPEC, DummyRegressor())).fit(X, Y, sample_weight=WEIGHTS)
    assert model.predict(X)[0] == pytest.approx(np.average(Y[:9], weights=WEIGHTS[:9]))


def test_routing_separates_fit_and_score_requests(routing):
    inner = DummyRegressor().set_fit_request(sample_weight=False)
    model = CleanedEstimator(SPEC, inner.set_score_request(sample_weight=True))
    folds = [(np.arange(10), np.arange(10))]
    scores = cross_validate(model, X, Y, cv=folds, params={"sample_weight": WEIGHTS})
    expected = DummyRegressor().fit(X[:9], Y[:9]).score(X, Y, WEIGHTS)
    assert scores["test_score"] == pytest.approx([expected])


def test_routing_rejects_weights_without_a_request(routing):
    with (
        config_context(enable_metadata_auto_requests=False),
        pytest.raises(UnsetMetadataPassedError),
    ):
        CleanedEstimator(SPEC, DummyRegressor()).fit(X, Y, sample_weight=WEIGHTS)


@pytest.mark.parametrize(
    "name", ["y_val", "sample_weight_val", "step__X_val", "coef_init", "feature_weights", "classes"]
)
def test_fit_keeps_parameters_that_are_not_per_row(name):
    model = CleanedEstimator(SPEC, RecordingRegressor()).fit(X, Y, init_score=Y, **{name: Y})
    assert model.estimator_.params_[name] is Y
    assert model.estimator_.params_["init_score"].tolist() == Y[:9].tolist()


def test_fit_cleans_validation_features_as_new_rows():
    model = CleanedEstimator({"rules": [DROP, CAP]}, RecordingRegressor())
    params = model.fit(X, Y, X_val=X, eval_set=[(X, Y)]).estimator_.params_
    [(features, target)] = params["eval_set"]
    assert params["X_val"].tolist() == features.tolist() == np.minimum(X, 8).tolist()
    assert target is Y


def test_fit_gives_early_stopping_every_validation_row():
    inner = HistGradientBoostingRegressor(early_stopping=True, max_iter=1)
    model = CleanedEstimator(SPEC, inner).fit(X, Y, X_val=X, y_val=Y)
    expected = inner.fit(X[:9], Y[:9], X_val=X, y_val=Y).validation_score_
    assert model.estimator_.validation_score_ == pytest.approx(expected)
