"""PCA as one step of an ETL flow: clean a Dask frame, reduce it, and regress on the scores.

No table is ever held whole. The PCA is also saved as a run, with its report and its summary in
Prefect's UI. Run it with: python flows/etl.py
"""

from pca_tasks.orchestration.process import prepare_process

if __name__ == "__main__":
    prepare_process()  # before Prefect is imported, or its telemetry starts

from pathlib import Path

import dask.dataframe as dd
import numpy as np
from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from pca_tasks import tasks
from pca_tasks.config import ReadConfig, SelectConfig

AIR_QUALITY = str(Path(__file__).parent.parent / "configs" / "data" / "airquality.csv")
WEATHER = ("Solar.R", "Wind", "Temp")


@task(cache_policy=NO_CACHE, persist_result=False)
def clean(path: str) -> dd.DataFrame:
    days = dd.read_csv(path, assume_missing=True).dropna()
    cleaned: dd.DataFrame = days.assign(log_ozone=np.log(days["Ozone"]))
    return cleaned


@task(cache_policy=NO_CACHE, persist_result=False)
def regress(scores: dd.DataFrame, target: str) -> dict[str, float]:
    """Least-squares slopes, from one pass over the scores."""
    covariance = scores.cov().compute()
    names = covariance.columns.drop(target)
    slopes = np.linalg.solve(covariance.loc[names, names], covariance.loc[names, target])
    return dict(zip(names, slopes.tolist(), strict=True))


@flow
def ozone_regression(
    path: str = AIR_QUALITY, k: int = 2, output: str = "pca-output/ozone"
) -> dict[str, float]:
    """How log ozone moves with the leading components of the weather."""
    dataset = tasks.ingest(clean(path), ReadConfig(features=WEATHER, keep=("log_ozone",)))
    summary = tasks.summarize(dataset)
    statistics = tasks.standardize(summary)
    decomposition = tasks.decompose(tasks.covariance(summary, statistics))
    model = tasks.select(decomposition, SelectConfig(k=k))
    projection = tasks.project(dataset, model, summary=summary)
    run = tasks.save(output, decomposition, model, projection)
    return regress(run.lazy_scores(), "log_ozone")


if __name__ == "__main__":
    for component, slope in ozone_regression().items():
        print(f"{component} {slope:+.6f}")
