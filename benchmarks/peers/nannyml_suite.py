"""NannyML's nearest match to an audit, with production as one chunk. Arguments: the two Parquet files."""

import sys

import nannyml as nml
import pandas as pd

reference, analysis = map(pd.read_parquet, sys.argv[1:])
features = [name for name in reference if name not in ("label", "score", "prediction")]
size = max(len(reference), len(analysis))
for calculator in (
    nml.DomainClassifierCalculator(feature_column_names=features, chunk_size=size),
    nml.UnivariateDriftCalculator(column_names=features, chunk_size=size),
):
    calculator.fit(reference).calculate(analysis)
nml.CBPE(
    y_pred_proba="score",
    y_pred="prediction",
    y_true="label",
    metrics=["accuracy", "f1", "roc_auc"],
    problem_type="classification_binary",
    chunk_size=size,
).fit(reference).estimate(analysis)
