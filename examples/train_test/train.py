"""Compare a model with and without the rules: python examples/train_test/train.py"""

from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import median_absolute_error
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from outlier_pipeline.sklearn import CleanedEstimator

EXAMPLE_DIRECTORY = Path(__file__).parent


def main():
    houses = pd.read_csv(EXAMPLE_DIRECTORY / "houses.csv")
    train, test = (houses[houses["split"] == split] for split in ("train", "test"))
    # The rules read `split`, and the regression does not.
    features = make_column_transformer(("passthrough", ["rooms", "area", "age"]))
    baseline = make_pipeline(features, LinearRegression())
    models = {
        "plain": baseline,
        "cleaned": CleanedEstimator(EXAMPLE_DIRECTORY / "spec.yaml", baseline),
    }

    print(f"{'median error':<12} {'5 folds':>9} {'test rows':>10}")
    for name, model in models.items():
        inputs, prices = train.drop(columns="price"), train["price"]
        fold_errors = -cross_val_score(model, inputs, prices, scoring="neg_median_absolute_error")
        predicted = model.fit(inputs, prices).predict(test.drop(columns="price"))
        error = median_absolute_error(test["price"], predicted)
        print(f"{name:<12} {fold_errors.mean():>9,.0f} {error:>10,.0f}")


if __name__ == "__main__":
    main()
