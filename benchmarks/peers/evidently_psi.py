"""Evidently's PSI report, as its documentation shows it. Arguments: validation and production Parquet files."""

import sys

import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset

reference, current = (pd.read_parquet(path).drop(columns=["label", "score", "prediction"]) for path in sys.argv[1:])
Report([DataDriftPreset(method="psi")]).run(current_data=current, reference_data=reference).save_html("report.html")
